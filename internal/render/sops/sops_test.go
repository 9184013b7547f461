package sops

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	"github.com/getsops/sops/v3/pgp"

	"github.com/weir-gitops/weir/test/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const password = "s3cr3t-passw0rd"

func ageKey(t *testing.T) keys.MasterKey {
	identity, key, err := testbed.NewAgeKey()
	check(t, err)
	file := t.TempDir() + "/keys.txt"
	check(t, os.WriteFile(file, []byte(identity), 0o600))
	t.Setenv("SOPS_AGE_KEY_FILE", file)
	return key
}

func encrypt(t *testing.T, name, plain string, key keys.MasterKey) string {
	t.Helper()
	text, err := testbed.Encrypt(name, plain, "", key)
	check(t, err)
	if strings.Contains(text, password) {
		t.Fatalf("not encrypted: %s", text)
	}
	return text
}

func opens(t *testing.T, text, want string) {
	t.Helper()
	plain, secrets, err := Decrypt(t.Context(), "file.enc", []byte(text))
	if err != nil || strings.TrimSpace(string(plain)) != want || !slices.Contains(secrets, password) {
		t.Errorf("got %q with secrets %q, %v; want %q", plain, secrets, err, want)
	}
}

func refuses(t *testing.T, text, says string) {
	t.Helper()
	plain, _, err := Decrypt(t.Context(), "a.yaml", []byte(text))
	if err == nil || plain != nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), password) {
		t.Errorf("got %q, %v; want an error with %q", plain, err, says)
	}
}

func TestEachFormatIsKnownByItsContent(t *testing.T) {
	key := ageKey(t)
	for name, plain := range map[string]string{
		"a.yaml": "a: " + password + "\n---\nb: 1", "a.json": "{\n\t\"a\": \"" + password + "\"\n}",
		"a.env": "A=" + password, "a.ini": "[s]\na = " + password, "a.pem": password,
	} {
		opens(t, encrypt(t, name, plain, key), plain)
	}
	opens(t, "\ufeff"+strings.ReplaceAll(encrypt(t, "a.yaml", "a: "+password, key), "\n", "\r\n"), "a: "+password)
}

func TestAFileThatOnlyMentionsSOPSIsLeftAsItIs(t *testing.T) {
	for _, text := range []string{"sops: yes", "data: {doc: 'ENC[AES256_GCM,data:x]'}", "\xff\x00ENC[AES256_GCM,"} {
		plain, secrets, err := Decrypt(t.Context(), "a.yaml", []byte(text))
		if string(plain) != text || secrets != nil || err != nil {
			t.Errorf("%q: got %q, %q, %v", text, plain, secrets, err)
		}
	}
}

func TestAChangedFileIsRefused(t *testing.T) {
	text := encrypt(t, "a.yaml", "a: "+password+"\nb: other", ageKey(t))
	_, withoutFirst, _ := strings.Cut(text, "\n")
	for _, changed := range []string{
		withoutFirst, "c: " + password + "\n" + text,
		strings.Replace(text, "a: ENC", "z: ENC", 1), strings.Replace(text, ",iv:", ",iv:AAAA", 1),
	} {
		refuses(t, changed, "MAC does not match")
	}
	ageKey(t)
	refuses(t, text, "cannot be decrypted with any of its keys")
}

func TestPGPKeysComeFromTheKeyring(t *testing.T) {
	ring, err := testbed.NewKeyring()
	check(t, err)
	defer ring.Close()
	fingerprint, _, err := ring.Generate("ops@example.com")
	check(t, err)
	t.Setenv("GNUPGHOME", ring.Home)
	opens(t, encrypt(t, "a.yaml", "a: "+password, pgp.NewMasterKeyFromFingerprint(fingerprint)), "a: "+password)
}

// keyService wraps a key by leaving it as it is, for callers who have a header.
func keyService(t *testing.T, header, value, answer string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var given struct{ Plaintext, Ciphertext, CiphertextBlob string }
		if json.NewDecoder(r.Body).Decode(&given) != nil || !strings.Contains(r.Header.Get(header), value) {
			http.Error(w, `{"errors":["permission denied"],"__type":"AccessDeniedException"}`, http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprintf(w, answer, given.Plaintext+given.Ciphertext+given.CiphertextBlob)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestVaultIsAskedWithTheToken(t *testing.T) {
	address := keyService(t, "X-Vault-Token", "right", `{"data":{"ciphertext":%q,"plaintext":%[1]q}}`)
	t.Setenv("VAULT_ADDR", address)
	t.Setenv("VAULT_TOKEN", "right")
	text := encrypt(t, "a.yaml", "a: "+password, hcvault.NewMasterKey(address, "transit", "fleet"))
	opens(t, text, "a: "+password)
	t.Setenv("VAULT_TOKEN", password)
	refuses(t, text, "permission denied")
}

func TestKMSIsAskedWithTheUsualCredentials(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL":          keyService(t, "Authorization", "Credential=RIGHT/", `{"CiphertextBlob":%q,"Plaintext":%[1]q}`),
		"AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID":         "RIGHT", "AWS_SECRET_ACCESS_KEY": password,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	text := encrypt(t, "a.yaml", "a: "+password, kms.NewMasterKey("arn:aws:kms:eu-west-1:123456789012:key/fleet", "", nil))
	opens(t, text, "a: "+password)
	t.Setenv("AWS_ACCESS_KEY_ID", "WRONG")
	refuses(t, text, "AccessDenied")
}
