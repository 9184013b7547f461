package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/weir-gitops/weir/internal/process"
)

var importedKey = regexp.MustCompile(`(?m)^\[GNUPG:\] IMPORT_OK \d+ ([0-9A-F]+)`)

// ImportKeys adds GPG keys to the keyring, from files or from the files in directories.
// With trust, it also gives them ultimate trust, so that their signatures count as good.
func ImportKeys(ctx context.Context, paths []string, trust bool) (imported []string, failures error) {
	gpg := func(input string, args ...string) (string, error) {
		out, err := process.Command{
			Name:    "gpg " + args[0],
			Args:    append([]string{"gpg", "--batch", "--status-fd=1"}, args...),
			Stdin:   []byte(input),
			Timeout: time.Minute,
		}.Output(ctx)
		return string(out), err
	}
	for _, file := range KeyFiles(paths) {
		status, err := gpg("", "--import", "--", file)
		owners := ""
		for _, match := range importedKey.FindAllStringSubmatch(status, -1) {
			owners += match[1] + ":6:\n" // 6 is ultimate trust.
		}
		if err == nil && trust {
			_, err = gpg(owners, "--import-ownertrust")
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("cannot import %s: %w", file, err))
		} else {
			imported = append(imported, file)
		}
	}
	return imported, failures
}

// KeyFiles returns the paths, with each directory replaced by the files in it.
// It follows symlinks, since the files of a mounted Secret are symlinks.
func KeyFiles(paths []string) (files []string) {
	for _, name := range paths {
		entries, err := os.ReadDir(name)
		if err != nil && name != "" {
			files = append(files, name)
		}
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(name, entry.Name())); err == nil && info.Mode().IsRegular() {
				files = append(files, filepath.Join(name, entry.Name()))
			}
		}
	}
	return files
}
