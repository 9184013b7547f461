package git

import (
	"errors"
	"regexp"
)

// ErrLFSPointer is a file whose content is kept in Git LFS, so that git itself has only a pointer to it.
var ErrLFSPointer = errors.New("is a Git LFS pointer, and weir does not fetch the file that it points to")

// LFSHint says what to do about ErrLFSPointer.
const LFSHint = "Commit the file itself: take it out of .gitattributes, and run git add --renormalize on it."

// maxLFSPointer is from the specification of Git LFS: every pointer is smaller.
const maxLFSPointer = 1024

// lfsPointer allows lines of extensions before the oid. Pre-release versions of Git LFS wrote "hawser".
var lfsPointer = regexp.MustCompile(
	`^version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(.+\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+`)

// IsLFSPointer reports whether a file's content is a Git LFS pointer.
func IsLFSPointer(data []byte) bool { return len(data) < maxLFSPointer && lfsPointer.Match(data) }
