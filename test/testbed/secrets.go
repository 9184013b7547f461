package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"time"

	"filippo.io/age"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
)

// NewAgeKey gives an identity, and the key that encrypts for it.
func NewAgeKey() (identity string, key keys.MasterKey, err error) {
	made, err := age.GenerateX25519Identity()
	if err != nil {
		return "", nil, err
	}
	key, err = sopsage.MasterKeyFromRecipient(made.Recipient().String())
	return made.String(), key, err
}

// Encrypt does what the sops program does to a file of that name. If given, only is its --encrypted-regex.
func Encrypt(name, plain, only string, key keys.MasterKey) (string, error) {
	settings := config.NewStoresConfig()
	store := map[string]sops.Store{
		".yaml": yaml.NewStore(&settings.YAML), ".json": json.NewStore(&settings.JSON),
		".env": dotenv.NewStore(&settings.Dotenv), ".ini": ini.NewStore(&settings.INI),
	}[path.Ext(name)]
	if store == nil {
		store = json.NewBinaryStore(&settings.JSONBinary)
	}
	branches, err := store.LoadPlainFile([]byte(plain))
	if err != nil {
		return "", err
	}
	tree := sops.Tree{
		Branches: branches,
		Metadata: sops.Metadata{
			KeyGroups:      []sops.KeyGroup{{key}},
			EncryptedRegex: only,
			Version:        "3.7.3",
			LastModified:   time.Now().UTC(),
		},
	}
	dataKey, errs := tree.GenerateDataKey()
	if len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	mac, err := tree.Encrypt(dataKey, aes.NewCipher())
	if err == nil {
		tree.Metadata.MessageAuthenticationCode, err = aes.NewCipher().Encrypt(mac, dataKey,
			tree.Metadata.LastModified.Format(time.RFC3339))
	}
	if err != nil {
		return "", err
	}
	data, err := store.EmitEncryptedFile(tree)
	return string(data), err
}

// Keyring is a GPG home. Its path is short, since the agent's socket lies in it.
type Keyring struct{ Home string }

// NewKeyring makes an empty keyring in a temporary directory.
func NewKeyring() (*Keyring, error) {
	home, err := os.MkdirTemp("", "gpg")
	return &Keyring{home}, err
}

// Env is the environment variable that has gpg use the keyring.
func (k *Keyring) Env() string { return "GNUPGHOME=" + k.Home }

// Close stops its agent and removes it.
func (k *Keyring) Close() {
	_ = exec.Command("gpgconf", "--homedir", k.Home, "--kill", "all").Run() // there may be no agent
	_ = os.RemoveAll(k.Home)
}

func (k *Keyring) gpg(args ...string) (string, error) {
	flags := []string{"--homedir", k.Home, "--batch", "--pinentry-mode=loopback", "--passphrase="}
	out, err := exec.Command("gpg", append(flags, args...)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("gpg: %s", exit.Stderr)
	}
	return string(out), err
}

// Generate adds a key that signs and encrypts, and gives its fingerprint and its private half.
func (k *Keyring) Generate(email string) (fingerprint, private string, err error) {
	said, err := k.gpg("--status-fd=1", "--quick-generate-key", email, "future-default", "default", "never")
	if err != nil {
		return "", "", err
	}
	fingerprint = regexp.MustCompile(`[0-9A-F]{40}`).FindString(said)
	private, err = k.gpg("--armor", "--export-secret-keys", fingerprint)
	return fingerprint, private, err
}
