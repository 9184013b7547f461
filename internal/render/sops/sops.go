// Package sops decrypts files in memory, with keys found as the sops program finds them.
package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/logging"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// keyTimeout bounds the wait for a key service, to which the library sets no limit.
const keyTimeout = time.Minute

// silence keeps the library from logging, since it quotes comments.
var silence = sync.OnceFunc(func() {
	for _, logger := range logging.Loggers {
		logger.SetOutput(io.Discard)
	}
})

type store interface {
	sops.EncryptedFileLoader
	sops.PlainFileEmitter
}

var (
	dotenvMark = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	iniMark    = regexp.MustCompile(`(?m)^\[sops\]\s*$`)
)

// storeOf goes by the content, since such files are often named .enc. It gives nil for one that is not encrypted.
func storeOf(name string, data []byte) store {
	if !bytes.Contains(data, []byte(object.Ciphertext)) {
		return nil
	}
	stores := config.NewStoresConfig()
	switch doc, bad := document.First(data); {
	case dotenvMark.Match(data):
		return dotenv.NewStore(&stores.Dotenv)
	case bad != nil || document.Lookup(doc.Root, "sops", "mac") == nil:
		if iniMark.Match(data) {
			return ini.NewStore(&stores.INI)
		}
		return nil
	case !doc.IsJSON:
		return yaml.NewStore(&stores.YAML)
	case len(doc.Root.Content) == 4 && document.Scalar(doc.Root, "data") != "" &&
		!strings.EqualFold(path.Ext(name), ".json"):
		return json.NewBinaryStore(&stores.JSONBinary)
	}
	return json.NewStore(&stores.JSON)
}

// Decrypt returns a file that is not encrypted as it is. The secrets are the values that were
// encrypted, less those that name an object.
func Decrypt(ctx context.Context, name string, data []byte) (plain []byte, secrets redact.Secrets, err error) {
	return decrypter{
		keys: guardedKeys{}, checkMAC: true,
		hint: "Give weir a key as you would give it to sops, such as through SOPS_AGE_KEY_FILE.",
	}.decrypt(ctx, name, data)
}

type decrypter struct {
	keys     keyservice.KeyServiceServer
	checkMAC bool
	// hint is for a file that none of the keys opens.
	hint string
	// standIn, if set, takes the place of the keys and of the cipher.
	standIn sops.Cipher
}

func (d decrypter) decrypt(ctx context.Context, name string, data []byte) (plain []byte, secrets redact.Secrets, err error) {
	text, bad := document.Decode(data)
	if bad != nil {
		return data, nil, nil // sops writes only text
	}
	format := storeOf(name, text)
	if format == nil {
		return data, nil, nil
	}
	silence()
	defer func() {
		if recover() != nil { // its cause may quote a value
			plain, secrets, err = nil, nil, errDamaged
		}
	}()
	bad = new(document.Budget).Check(text)
	if bad != nil {
		return nil, nil, bad
	}
	tree, err := format.LoadEncryptedFile(text)
	if err != nil {
		return nil, nil, fmt.Errorf("its SOPS metadata cannot be read: %w", err)
	}
	var key []byte
	cipher := &recordingCipher{Cipher: d.standIn}
	if d.standIn == nil {
		cipher.Cipher = aes.NewCipher()
		key, err = d.dataKey(ctx, tree.Metadata)
	}
	if err != nil {
		return nil, nil, err
	}
	mac, errValues := tree.Decrypt(key, cipher)
	stored, errMAC := cipher.Cipher.Decrypt(tree.Metadata.MessageAuthenticationCode, key,
		tree.Metadata.LastModified.Format(time.RFC3339))
	if errValues != nil || d.checkMAC && (errMAC != nil || stored != mac) {
		return nil, nil, errDamaged
	}
	plain, err = format.EmitPlainFile(tree.Branches)
	if err != nil {
		return nil, nil, errDamaged
	}
	if _, whole := format.(*json.BinaryStore); whole {
		return plain, redact.Secrets{string(plain)}, nil
	}
	return plain, cipher.secrets, nil
}

// errDamaged stands in for the library's errors, which quote values and a hash of them.
var errDamaged = &object.HintedError{
	Err:  errors.New("has been changed since SOPS encrypted it, so its MAC does not match"),
	Hint: "Edit it only with the sops program, and keep each encrypted file apart from others.",
}

// recordingCipher is a cipher that notes the values that it decrypts.
type recordingCipher struct {
	sops.Cipher
	secrets redact.Secrets
}

func (w *recordingCipher) Decrypt(ciphertext string, key []byte, at string) (any, error) {
	value, err := w.Cipher.Decrypt(ciphertext, key, at)
	_, comment := value.(sops.Comment)
	if err == nil && !comment &&
		!slices.Contains([]string{"apiVersion:", "kind:", "metadata:name:", "metadata:namespace:"}, at) {
		w.secrets = append(w.secrets, fmt.Sprint(value))
	}
	return value, err
}

// decoration matches the colours, margins and boilerplate of the library's error.
var decoration = regexp.MustCompile(`\x1b\[[0-9;]*m|(?m)^\s*\| |` +
	`Failed to get the data key required to decrypt the SOPS file\.|` +
	`(?s)Recovery failed because no master key.*`)

func (d decrypter) dataKey(ctx context.Context, metadata sops.Metadata) ([]byte, error) {
	type answer struct {
		key []byte
		err error
	}
	answers := make(chan answer, 1)
	go func() {
		defer func() {
			if recover() != nil {
				answers <- answer{err: errors.New("its list of keys is malformed")}
			}
		}()
		services := []keyservice.KeyServiceClient{keyservice.NewCustomLocalClient(d.keys)}
		key, err := metadata.GetDataKeyWithKeyServices(services, decryptionOrder())
		answers <- answer{key, err}
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(keyTimeout):
		return nil, fmt.Errorf("cannot be decrypted: no key service answered in %s", keyTimeout)
	case a := <-answers:
		if a.err == nil {
			return a.key, nil
		}
		text := a.err.Error()
		if detailed, ok := a.err.(sops.UserError); ok { //nolint:errorlint // the library does not wrap it
			text = detailed.UserError()
		}
		text = strings.Join(strings.Fields(decoration.ReplaceAllString(text, "")), " ")
		return nil, &object.HintedError{
			Err:  errors.New("cannot be decrypted with any of its keys: " + redact.URLs(text)),
			Hint: d.hint,
		}
	}
}
