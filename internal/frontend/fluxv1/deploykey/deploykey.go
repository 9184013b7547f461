// Package deploykey makes an SSH key for the daemon, and keeps it in the Secret where Flux v1 did.
package deploykey

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
)

// Public is the half of a key that may be shown, in Flux v1's JSON. It is empty if there is no key.
type Public struct {
	Key          string                 `json:"key"`
	Fingerprints map[string]Fingerprint `json:"fingerprints"`
}

// Fingerprint is one hash of a key.
type Fingerprint struct {
	Hash      string `json:"hash"`
	Randomart string `json:"randomart"`
}

// Ring holds the key. It is safe for concurrent use.
type Ring struct {
	fluxv1.KeyFlags
	// File, if set, is a key that the user has given. It is only shown.
	File string
	// Keeps is set if a key is to be found or made, and Creates if the Secret may be made too.
	Keeps, Creates bool
	Writer         kube.Writer
	Namespace      string
	Log            *slog.Logger

	public atomic.Pointer[Public]

	mu sync.Mutex
	// mounted is what the mount held when it was last read, and key is the key in use.
	mounted, key []byte
	// searched is set once the Secret has been read.
	searched bool
	// private is a directory that only weir can read.
	private string
}

// Public returns the public half of the key. It takes no lock, since the pod's probes ask for it.
func (r *Ring) Public() Public { return *cmp.Or(r.public.Load(), &Public{}) }

// Close removes the private copy.
func (r *Ring) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.private != "" {
		_ = os.RemoveAll(r.private) // at worst, it goes with the pod
	}
}

func (r *Ring) ref() kube.Ref { return kube.Secrets.At(r.Namespace, r.Secret) }

// Path gives the key's file, or "" if there is none. A mount that changes wins: it lags behind a
// rotation and then catches up, and it is how someone else's new key arrives.
func (r *Ring) Path(ctx context.Context) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Keeps && r.File == "" {
		return "", nil
	}
	mounted, err := os.ReadFile(cmp.Or(r.File, filepath.Join(r.MountPath, r.DataKey)))
	switch {
	case err == nil && len(mounted) > 0 && !bytes.Equal(mounted, r.mounted):
		err = r.use(ctx, mounted)
		if err == nil {
			r.mounted = mounted
		}
	case r.key == nil && !r.searched && r.File == "":
		err = r.store(ctx, false)
		r.searched = err == nil
	case r.File == "":
		err = nil // the mount is optional
	}
	if err != nil {
		return "", fmt.Errorf("cannot get the deploy key: %w", err)
	}
	if r.key == nil {
		return "", nil
	}
	return filepath.Join(r.private, "key"), nil
}

// Regenerate replaces the key. The old one stays in use if the new one cannot be stored.
func (r *Ring) Regenerate(ctx context.Context) error {
	if !r.Keeps || r.File != "" {
		return errors.New("weir makes no deploy key here: " +
			"it does so for an SSH URL, with --flux-v1 or --k8s-secret-name, and no --git-key-file")
	}
	// The mount is read first, or its old key would later pass for a new one.
	if _, err := r.Path(ctx); err != nil {
		r.Log.Warn(err.Error())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store(ctx, true)
}

// store takes the Secret's key, or puts a new one there. Another replica may come first, and then its key is taken.
func (r *Ring) store(ctx context.Context, replace bool) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		secret, err := r.Writer.Client.Get(ctx, r.ref())
		missing := apierrors.IsNotFound(err)
		switch {
		case err != nil && !missing:
			return err
		case missing && !r.Creates && !replace:
			return nil
		case !missing && !replace:
			// The server encoded it.
			if key, _ := base64.StdEncoding.DecodeString(secret.Fields().Text("data", r.DataKey)); len(key) > 0 {
				return r.use(ctx, key)
			}
		}
		key, public, err := r.generate(ctx)
		if err != nil {
			return err
		}
		err = r.write(ctx, secret, key, public)
		if err == nil {
			return r.use(ctx, key)
		}
		raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !raced || attempt == attempts {
			return fmt.Errorf("cannot store it in %s: %w", r.ref().ID(), err)
		}
	}
}

func (r *Ring) write(ctx context.Context, secret *kube.Live, key, public []byte) (err error) {
	ctx = kube.WithoutLease(ctx) // a standby needs the key too, and each write has a precondition
	fields := object.Fields{"data": map[string][]byte{r.DataKey: key, r.DataKey + ".pub": public}}
	if secret != nil {
		_, err = r.Writer.Merge(ctx, r.ref(), fields, secret.ResourceVersion)
		return err
	}
	fields["apiVersion"], fields["kind"] = "v1", object.Secret.Kind
	fields.Set(r.Secret, "metadata", "name")
	_, err = r.Writer.Create(ctx, r.ref(), fields)
	return err
}

func (r *Ring) ensurePrivateDir() (err error) {
	if r.private != "" {
		return nil
	}
	r.private, err = os.MkdirTemp(r.Dir, "weir-key-")
	if err != nil { // the directory given may be the read-only mount
		r.private, err = os.MkdirTemp("", "weir-key-")
	}
	return err
}

func keygen(ctx context.Context, args ...string) (string, error) {
	out, err := process.Command{
		Name: "ssh-keygen", Args: append([]string{"ssh-keygen"}, args...), Timeout: 2 * time.Minute,
	}.Output(ctx)
	return string(out), err
}

func (r *Ring) generate(ctx context.Context) (key, public []byte, err error) {
	if err := r.ensurePrivateDir(); err != nil {
		return nil, nil, err
	}
	file := filepath.Join(r.private, "new")
	defer func() { _, _ = os.Remove(file), os.Remove(file+".pub") }() // they may not have been made
	args := []string{"-q", "-N", "", "-C", "weir", "-f", file}
	if r.Bits > 0 {
		args = append(args, "-b", fmt.Sprint(r.Bits))
	}
	if r.Type != "" {
		args = append(args, "-t", r.Type)
	}
	if r.Format != "" {
		args = append(args, "-m", r.Format)
	}
	if _, err := keygen(ctx, args...); err != nil {
		return nil, nil, err
	}
	key, errKey := os.ReadFile(file)
	public, err = os.ReadFile(file + ".pub")
	return key, public, cmp.Or(errKey, err)
}

// use keeps a copy, since ssh refuses a key that others can read, or that lacks its last newline.
func (r *Ring) use(ctx context.Context, key []byte) error {
	if err := r.ensurePrivateDir(); err != nil {
		return err
	}
	staged, file := filepath.Join(r.private, "staged"), filepath.Join(r.private, "key")
	text := bytes.TrimSpace(bytes.ReplaceAll(key, []byte("\r"), nil))
	if err := os.WriteFile(staged, append(text, '\n'), 0o600); err != nil {
		return err
	}
	public, err := describe(ctx, staged)
	if err == nil {
		err = os.Rename(staged, file)
	}
	if err != nil {
		return err
	}
	r.key = key
	if public.Key != r.Public().Key {
		r.Log.Info("this deploy key needs access to the repo", "component", "cluster", "identity.pub",
			strings.TrimSpace(public.Key))
	}
	r.public.Store(&public)
	r.link(file)
	return nil
}

// link puts the key where the SSH configuration of Flux v1's image, and its users' scripts, look for it.
func (r *Ring) link(file string) {
	name := filepath.Join(r.Dir, r.DataKey)
	if r.Dir != "" && r.File == "" && filepath.Clean(r.Dir) != filepath.Clean(r.MountPath) {
		if info, err := os.Lstat(name); err == nil && info.Mode()&os.ModeSymlink != 0 {
			_ = os.Remove(name)
		}
		_ = os.Symlink(file, name) // weir itself does not need it
	}
}

func describe(ctx context.Context, file string) (public Public, err error) {
	public.Key, err = keygen(ctx, "-y", "-P", "", "-f", file)
	if err != nil {
		return public, err
	}
	if err := os.WriteFile(file+".pub", []byte(public.Key), 0o600); err != nil {
		return public, err
	}
	public.Fingerprints = map[string]Fingerprint{}
	for _, algorithm := range []string{"md5", "sha256"} {
		listing, err := keygen(ctx, "-l", "-v", "-E", algorithm, "-f", file+".pub")
		if err != nil {
			return public, err
		}
		header, art, _ := strings.Cut(listing, "\n")
		_, hash, _ := strings.Cut(header, ":")
		hash, _, _ = strings.Cut(hash, " ")
		public.Fingerprints[algorithm] = Fingerprint{hash, strings.TrimSuffix(art, "\n")}
	}
	return public, nil
}
