package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"weak"
)

// Blobs is a content-addressed store on disk. It keeps each content for as long as anything in the process refers to it.
// A content can be read only through its Blob, so tenants that must not see each other's files may share one store.
type Blobs struct {
	dir string

	mu    sync.Mutex
	known map[string]weak.Pointer[Blob]
}

// Blob is the handle of one stored content. Its file is removed when the handle is garbage-collected.
type Blob struct {
	// Sum is its SHA-256 in hex.
	Sum  string
	Size int64

	store *Blobs
}

// OpenBlobs empties a directory, which nothing else may use, and returns a store in it.
func OpenBlobs(dir string) (*Blobs, error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	// An earlier store of this process still removes its files by name as they are garbage-collected, so each store has
	// a subdirectory of its own.
	own, err := os.MkdirTemp(dir, "")
	return &Blobs{dir: own, known: map[string]weak.Pointer[Blob]{}}, err
}

// Write stores what a function writes.
func (s *Blobs) Write(write func(io.Writer) error) (*Blob, error) {
	file, err := os.CreateTemp(s.dir, "new-")
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	errWrite := write(io.MultiWriter(file, hash))
	size, errSize := file.Seek(0, io.SeekCurrent)
	err = errors.Join(errWrite, errSize, file.Close())
	if err != nil {
		_ = os.Remove(file.Name()) // At worst, it goes with the store.
		return nil, err
	}
	return s.keep(file.Name(), &Blob{Sum: hex.EncodeToString(hash.Sum(nil)), Size: size, store: s})
}

// Copy stores what a reader gives.
func (s *Blobs) Copy(from io.Reader) (*Blob, error) {
	return s.Write(func(to io.Writer) error {
		_, err := io.Copy(to, from)
		return err
	})
}

// keep moves a new file to its place, and returns the one Blob of that content. It replaces the file of a content that
// the store already has, which restores one that has been lost.
func (s *Blobs) keep(file string, blob *Blob) (*Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.Rename(file, filepath.Join(s.dir, blob.Sum)); err != nil {
		_ = os.Remove(file) // At worst, it goes with the store.
		return nil, err
	}
	if old := s.known[blob.Sum].Value(); old != nil {
		return old, nil
	}
	s.known[blob.Sum] = weak.Make(blob)
	runtime.AddCleanup(blob, s.remove, blob.Sum)
	return blob, nil
}

func (s *Blobs) remove(sum string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The same content may have been stored again since.
	if s.known[sum].Value() == nil {
		delete(s.known, sum)
		_ = os.Remove(filepath.Join(s.dir, sum)) // At worst, it goes with the store.
	}
}

// ErrLost means that someone has removed a blob's file. It is not an fs.ErrNotExist, which would be taken to mean that
// the source has no such file.
var ErrLost = errors.New("weir's copy of it has gone from the disk")

// Open gives the content, which the caller must close.
func (b *Blob) Open() (*os.File, error) {
	file, err := os.Open(filepath.Join(b.store.dir, b.Sum))
	runtime.KeepAlive(b)
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrLost
	}
	return file, err
}

// Bytes reads the whole content.
func (b *Blob) Bytes() ([]byte, error) {
	file, err := b.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, b.Size)
	_, err = io.ReadFull(file, data)
	return data, err
}
