package artifact

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnEarlierStoreRemovesNothingOfALaterOne(t *testing.T) {
	dir := t.TempDir()
	earlier, later := must(OpenBlobs(dir)), must(OpenBlobs(dir))
	blob := must(later.Copy(strings.NewReader("content")))
	earlier.remove(blob.Sum)
	if data, err := blob.Bytes(); string(data) != "content" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestAnArchiveWithOverlongNamesIsRefused(t *testing.T) {
	blobs := must(OpenBlobs(t.TempDir()))
	archive := must(blobs.Write(func(to io.Writer) error {
		zipped := gzip.NewWriter(to)
		entries := tar.NewWriter(zipped)
		err := entries.WriteHeader(&tar.Header{Name: strings.Repeat("a/", maxName) + "x"})
		return errors.Join(err, entries.Close(), zipped.Close())
	}))
	if _, _, err := blobs.Extract(archive); err == nil || !strings.Contains(err.Error(), "4096 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestATallyStopsAtTheLimit(t *testing.T) {
	var tally LimitCounter
	for range MaxFiles {
		if err := tally.Add("dir"); err != nil {
			t.Fatal(err)
		}
	}
	if err := tally.Add("dir"); !errors.Is(err, ErrOverLimit) {
		t.Errorf("got %v", err)
	}
}

func TestStoringALostContentAgainRestoresIt(t *testing.T) {
	blobs := must(OpenBlobs(t.TempDir()))
	blob := must(blobs.Copy(strings.NewReader("content")))
	if err := os.Remove(filepath.Join(blobs.dir, blob.Sum)); err != nil {
		t.Fatal(err)
	}
	if _, err := blob.Bytes(); !errors.Is(err, ErrLost) {
		t.Errorf("with its file removed: got %v", err)
	}
	must(blobs.Copy(strings.NewReader("content")))
	if data, err := blob.Bytes(); string(data) != "content" {
		t.Errorf("got %q, %v", data, err)
	}
}
