package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/aws/aws-sdk-go-v2/credentials"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/kms"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/redact"
)

// Keyring has one app's keys, which are given as data. Those of the process are tried only if Ambient is set.
type Keyring struct {
	Ambient bool

	age   sopsage.ParsedIdentities
	pgp   openpgp.EntityList
	vault string
	aws   *kms.CredentialsProvider
	azure azcore.TokenCredential
	gcp   gcpkms.CredentialJSON
}

// Add takes a key by the name that it has in a Secret of Flux. It passes over any other name.
// Its error does not give the cause, which may quote the key.
func (k *Keyring) Add(name string, data []byte) error {
	text, bad := document.Decode(data)
	var add func([]byte) error
	var kind string
	switch {
	case strings.HasSuffix(name, ".agekey"):
		add, kind = func(text []byte) error { return k.age.Import(string(text)) }, "an age identity"
	case strings.HasSuffix(name, ".asc"):
		add, kind = k.addPGP, "an armoured PGP key"
	case name == "sops.vault-token":
		add, kind = k.addVault, "a token"
	case name == "sops.aws-kms":
		add, kind = k.addAWS, "YAML with aws_access_key_id and aws_secret_access_key"
	case name == "sops.azure-kv":
		add, kind = k.addAzure, "YAML with tenantId, clientId and clientSecret, the only Azure login that weir takes here"
	case name == "sops.gcp-kms":
		add, kind = k.addGCP, "the JSON key of a service account"
	default:
		return nil
	}
	if bad == nil {
		if err := add(text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s is not %s", name, kind)
}

var errIncomplete = errors.New("a field is missing")

func (k *Keyring) addPGP(text []byte) error {
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(text))
	k.pgp = append(k.pgp, keys...)
	return err
}

func (k *Keyring) addVault(text []byte) error {
	k.vault = strings.TrimSpace(string(text))
	return nil
}

func (k *Keyring) addAWS(text []byte) error {
	var login struct {
		ID     string `json:"aws_access_key_id"`
		Secret string `json:"aws_secret_access_key"`
		Token  string `json:"aws_session_token"`
	}
	if yaml.Unmarshal(text, &login) != nil || login.ID == "" || login.Secret == "" {
		return errIncomplete
	}
	k.aws = kms.NewCredentialsProvider(credentials.NewStaticCredentialsProvider(login.ID, login.Secret, login.Token))
	return nil
}

func (k *Keyring) addAzure(text []byte) (err error) {
	var login struct{ TenantID, ClientID, ClientSecret string }
	if yaml.Unmarshal(text, &login) != nil || login.ClientSecret == "" {
		return errIncomplete
	}
	k.azure, err = azidentity.NewClientSecretCredential(login.TenantID, login.ClientID, login.ClientSecret, nil)
	return err
}

// addGCP refuses the other types of credential, which can name a file or a program on weir's machine.
func (k *Keyring) addGCP(text []byte) error {
	var login struct{ Type string }
	if yaml.Unmarshal(text, &login) != nil || login.Type != "service_account" {
		return errIncomplete
	}
	k.gcp = text
	return nil
}

// Decrypt is the package's Decrypt, with these keys. It does not check the MAC, since what it is given may have been
// through Kustomize. Each value is still authenticated, with its place in the file.
func (k *Keyring) Decrypt(ctx context.Context, name string, data []byte) ([]byte, redact.Secrets, error) {
	return decrypter{
		keys: ownKeys{keyring: k},
		hint: "Put a key of this file in the Secret that spec.decryption.secretRef names. " +
			"Its name there must end in .agekey, or for PGP, .asc.",
	}.decrypt(ctx, name, data)
}

// ownKeys is the key service of a Keyring.
type ownKeys struct {
	keyservice.Server
	keyring *Keyring
}

var errNoKey = errors.New("the app has no key of this kind")

func (o ownKeys) Decrypt(ctx context.Context, request *keyservice.DecryptRequest) (*keyservice.DecryptResponse, error) {
	if err := checkKey(request.GetKey()); err != nil {
		return nil, err
	}
	plain, err := o.keyring.dataKey(request.GetKey(), string(request.GetCiphertext()))
	if err != nil && o.keyring.Ambient {
		lent, errLent := o.Server.Decrypt(ctx, request)
		if errLent == nil || errors.Is(err, errNoKey) {
			return lent, errLent
		}
	}
	return &keyservice.DecryptResponse{Plaintext: plain}, err
}

// dataKey never lets the library look for a key itself, which it does where it is given none.
func (k *Keyring) dataKey(key *keyservice.Key, encrypted string) ([]byte, error) {
	switch {
	case key.GetAgeKey() != nil && len(k.age) > 0:
		master := &sopsage.MasterKey{Recipient: key.GetAgeKey().GetRecipient(), EncryptedKey: encrypted}
		k.age.ApplyToMasterKey(master)
		return master.Decrypt()
	case key.GetPgpKey() != nil && len(k.pgp) > 0:
		return k.decryptPGP(encrypted)
	case key.GetVaultKey() != nil && k.vault != "":
		at := key.GetVaultKey()
		master := hcvault.NewMasterKey(at.GetVaultAddress(), at.GetEnginePath(), at.GetKeyName())
		master.EncryptedKey = encrypted
		hcvault.Token(k.vault).ApplyToMasterKey(master)
		return master.Decrypt()
	case key.GetKmsKey() != nil && k.aws != nil:
		return k.decryptAWS(key.GetKmsKey(), encrypted)
	case key.GetAzureKeyvaultKey() != nil && k.azure != nil:
		at := key.GetAzureKeyvaultKey()
		master := &azkv.MasterKey{
			VaultURL: at.GetVaultUrl(), Name: at.GetName(), Version: at.GetVersion(), EncryptedKey: encrypted,
		}
		azkv.NewTokenCredential(k.azure).ApplyToMasterKey(master)
		return master.Decrypt()
	case key.GetGcpKmsKey() != nil && k.gcp != nil:
		master := &gcpkms.MasterKey{ResourceID: key.GetGcpKmsKey().GetResourceId(), EncryptedKey: encrypted}
		k.gcp.ApplyToMasterKey(master)
		return master.Decrypt()
	}
	return nil, errNoKey
}

func (k *Keyring) decryptPGP(encrypted string) ([]byte, error) {
	const maxKey = 1 << 10
	block, err := armor.Decode(strings.NewReader(encrypted))
	if err != nil {
		return nil, err
	}
	message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(message.UnverifiedBody, maxKey))
}

func (k *Keyring) decryptAWS(key *keyservice.KmsKey, encrypted string) ([]byte, error) {
	master := &kms.MasterKey{Arn: key.GetArn(), Role: key.GetRole(), EncryptedKey: encrypted}
	if len(key.GetContext()) > 0 {
		master.EncryptionContext = map[string]*string{}
	}
	for name, value := range key.GetContext() {
		master.EncryptionContext[name] = &value
	}
	k.aws.ApplyToMasterKey(master)
	return master.Decrypt()
}
