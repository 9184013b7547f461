package sigstore

import (
	"crypto"
	"encoding/hex"
	"net/http"
	"testing/fstest"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

// Mirror makes a TUF repository that has the trusted root. It gives the root.json from which a client starts.
func (s Sigstore) Mirror() (repository http.Handler, rootJSON []byte) {
	key, expires, trusted := newKey(), time.Now().Add(24*time.Hour), s.TrustedRoot()
	root, targets := metadata.Root(expires), metadata.Targets(expires)
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		must(0, root.Signed.AddKey(must(metadata.KeyFromPublicKey(key.Public())), role))
	}
	targets.Signed.Targets["trusted_root.json"] = must(metadata.TargetFile().FromBytes("trusted_root.json", trusted))
	return http.FileServerFS(fstest.MapFS{
		"timestamp.json":  {Data: signed(metadata.Timestamp(expires), key)},
		"1.snapshot.json": {Data: signed(metadata.Snapshot(expires), key)},
		"1.targets.json":  {Data: signed(targets, key)},
		"targets/" + hex.EncodeToString(hash(trusted)) + ".trusted_root.json": {Data: trusted},
	}), signed(root, key)
}

func signed[Role metadata.Roles](role *metadata.Metadata[Role], key Key) []byte {
	must(role.Sign(must(signature.LoadSigner(key.PrivateKey, crypto.SHA256))))
	return must(role.ToBytes(false))
}
