package sops

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/getsops/sops/v3/hcvault"
)

// listener stands in for a key service, and counts the requests that it gets.
func listener(t *testing.T) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

// withKey adds a key to the metadata of a file that is encrypted with age.
func withKey(text, service, fields string) string {
	key := fmt.Sprintf("    %s: [{%s, created_at: '2024-01-01T00:00:00Z', enc: AAAA}]\n", service, fields)
	return strings.Replace(text, "\nsops:\n", "\nsops:\n"+key, 1)
}

func TestVaultsTokenGoesOnlyWhereTheOperatorNamed(t *testing.T) {
	address, requests := listener(t)
	text := encrypt(t, "a.yaml", "a: "+password, ageKey(t))
	ageKey(t)
	t.Setenv("VAULT_TOKEN", password)
	for name, c := range map[string]struct {
		named, allowlist, key string
		asked                 bool
	}{
		"nothing is named":       {key: "fleet"},
		"another is named":       {named: "http://127.0.0.1:1", key: "fleet"},
		"its beginning is named": {named: address[:len(address)-1], key: "fleet"},
		"another is allowed":     {allowlist: "http://127.0.0.1:1", key: "fleet"},
		"it is named":            {named: address + "/", key: "fleet", asked: true},
		"it is allowed":          {allowlist: "http://127.0.0.1:1," + address, key: "fleet", asked: true},
		"the path is no key's":   {named: address, key: "../../auth/token/revoke-self"},
	} {
		t.Setenv("VAULT_ADDR", c.named)
		t.Setenv("SOPS_HC_VAULT_ALLOWLIST", c.allowlist)
		key := fmt.Sprintf("vault_address: %q, engine_path: transit, key_name: %q", address, c.key)
		refuses(t, withKey(text, "hc_vault", key), "cannot be decrypted")
		if asked := requests.Swap(0) > 0; asked != c.asked {
			t.Errorf("%s: Vault was asked: %v", name, asked)
		}
	}
}

func TestAgeIsTriedBeforeAnyKeyService(t *testing.T) {
	address, requests := listener(t)
	t.Setenv("VAULT_ADDR", address)
	t.Setenv("VAULT_TOKEN", "right")
	key := fmt.Sprintf("vault_address: %q, engine_path: transit, key_name: fleet", address)
	text := withKey(encrypt(t, "a.yaml", "a: "+password, ageKey(t)), "hc_vault", key)
	opens(t, text, "a: "+password)
	if requests.Load() > 0 {
		t.Error("Vault was asked first")
	}
	t.Setenv("SOPS_DECRYPTION_ORDER", "hc_vault,age")
	opens(t, text, "a: "+password)
	if requests.Load() == 0 {
		t.Error("SOPS_DECRYPTION_ORDER was not followed")
	}
}

func TestAnAzureVaultOutsideAzureIsNotAsked(t *testing.T) {
	address, requests := listener(t)
	text := encrypt(t, "a.yaml", "a: "+password, ageKey(t))
	ageKey(t)
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential") // never the cloud's metadata service, even if the guard breaks
	key := fmt.Sprintf("vault_url: %q, name: fleet, version: '1'", address)
	refuses(t, withKey(text, "azure_kv", key), "WEIR_AZURE_KEY_VAULTS")
	if requests.Load() > 0 {
		t.Error("it was asked")
	}
}

func TestOnlyAzuresOwnVaultsAndNamedOnesPass(t *testing.T) {
	t.Setenv("WEIR_AZURE_KEY_VAULTS", "https://a.example.com, https://ops.vault.stack.example.com/")
	for address, want := range map[string]bool{
		"https://ops.vault.azure.net":             true,
		"https://ops.managedhsm.azure.net:443/":   true,
		"https://ops.vault.usgovcloudapi.net":     true,
		"https://ops.vault.stack.example.com":     true,
		"http://ops.vault.azure.net":              false,
		"https://ops.vault.azure.net.example.com": false,
		"https://ops.vault.azure.net@example.com": false,
		"https://example.com/ops.vault.azure.net": false,
		"": false,
	} {
		if err := checkAzureVault(address); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestAKMSKeysRegionCannotNameAHost(t *testing.T) {
	for arn, want := range map[string]bool{
		"arn:aws:kms:eu-west-1:123456789012:key/0f1e-2d":                  true,
		"arn:aws-us-gov:kms:us-gov-west-1:123456789012:alias/ops/fleet_1": true,
		"arn:aws:kms:example.com/:123456789012:key/a":                     false,
		"arn:aws:kms:s3:123456789012:key/a":                               false,
		"arn:aws:kms:eu-west-1:1:key/a.example.com/:1:key/a":              false,
	} {
		if err := checkARN(arn); (err == nil) != want {
			t.Errorf("%s: %v", arn, err)
		}
	}
}

func TestAnAppsOwnVaultTokenGoesOnlyWhereTheOperatorNamed(t *testing.T) {
	address := keyService(t, "X-Vault-Token", "right", `{"data":{"ciphertext":%q,"plaintext":%[1]q}}`)
	t.Setenv("VAULT_TOKEN", "right")
	text := encrypt(t, "a.yaml", "a: "+password, hcvault.NewMasterKey(address, "transit", "fleet"))
	t.Setenv("VAULT_TOKEN", "")
	var keyring Keyring
	if err := keyring.Add("sops.vault-token", []byte("right")); err != nil {
		t.Fatal(err)
	}

	for _, named := range []string{"", address} {
		t.Setenv("VAULT_ADDR", named)
		if _, _, err := keyring.Decrypt(t.Context(), "a.yaml", []byte(text)); (err == nil) != (named != "") {
			t.Errorf("with VAULT_ADDR=%q, got the error %v", named, err)
		}
	}
}
