package git

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/weir-gitops/weir/internal/process"
)

// stderrOf is what git said as it failed. It is empty for an error that is not git's.
func stderrOf(err error) string {
	if child, failed := errors.AsType[*process.Error](err); failed {
		return child.Stderr
	}
	return ""
}

// exitedWithOne reports whether git exited with 1, which for some of its commands means "no" and is not a failure.
func exitedWithOne(err error) bool {
	child, failed := errors.AsType[*process.Error](err)
	return failed && child.Code == 1
}

const noSuchRef = "couldn't find remote ref"

func lacksRef(err error) bool { return strings.Contains(stderrOf(err), noSuchRef) }

// mirrorFault matches what git says of a damaged repo.
var mirrorFault = regexp.MustCompile(`\.lock'|cannot lock ref|corrupt|bad object|not a git repository: |` +
	`unable to (read|unpack|update local ref)|did not send all necessary objects|is empty|inflate|bad config|` +
	`broken ref|invalid sha1 pointer|unresolved deltas`)

var (
	// serverText matches the lines that git relays from the server, and the server's address.
	serverText  = regexp.MustCompile(`(?m)^(remote:|From ).*|\S+://\S+`)
	remoteFault = regexp.MustCompile(noSuchRef + `|on the remote side|unable to access|Could not read from remote`)
)

// isDamage reports whether a failure comes from the mirror itself. The same words in a ref's name, an address or the
// server's message do not count.
func isDamage(err error) bool {
	return mirrorFault.MatchString(ownStderr(err)) && !remoteFault.MatchString(stderrOf(err))
}

var (
	otherHash = regexp.MustCompile(`mismatched algorithms|does not support this repository's object format`)
	outOfRoom = regexp.MustCompile(`No space left on device|Out of diskspace|(?i:quota exceeded)|File too large`)
)

// isOtherHash reports whether one side names its objects by SHA-1, and the other by SHA-256.
func isOtherHash(err error) bool { return otherHash.MatchString(ownStderr(err)) }

// isOutOfRoom reports whether git could not write to the mirror's disk.
func isOutOfRoom(err error) bool { return outOfRoom.MatchString(ownStderr(err)) }

// ownStderr returns what git printed as it failed, without URLs and the lines that it relayed from the server.
func ownStderr(err error) string {
	child, failed := errors.AsType[*process.Error](err)
	if !failed {
		return ""
	}
	return serverText.ReplaceAllString(strings.Join(child.Lines, "\n"), "")
}

// FetchError says what could not be fetched, and why.
type FetchError struct {
	Remote Remote
	Ref    Ref
	Err    error
}

func (e *FetchError) Error() string {
	return fmt.Sprintf("cannot fetch %s of %s: %v", e.Ref, e.Remote, e.Err)
}

func (e *FetchError) Unwrap() error { return e.Err }

var (
	refusedPassword = regexp.MustCompile(`Authentication failed|could not read (Username|Password)|error: 40[13]`)
	refusedLogin    = regexp.MustCompile(refusedPassword.String() + `|Permission denied \(|Host key verification failed`)
)

// Refused reports whether the server refused the login, or ssh refused the server's host key.
func (e *FetchError) Refused() bool { return refusedLogin.MatchString(stderrOf(e.Err)) }

// Hint says what to do about it, if the cause is a known one.
func (e *FetchError) Hint() string {
	child, failed := errors.AsType[*process.Error](e.Err)
	if !failed {
		return ""
	}
	says := func(phrase string) bool { return strings.Contains(child.Stderr, phrase) }
	switch {
	case child.TimedOut:
		return "Check that the server answers. A large repo may need a longer --git-timeout."
	case isOutOfRoom(child):
		return "Make room on the disk of --cache-dir, or else of the temporary directory."
	case says("Host key verification failed"):
		return "Check the server's host key, and put it in the file named by --git-known-hosts."
	case says("Permission denied ("):
		return "Check that the key may read the repo. Give one with --git-key-file, or see the daemon's with: weir identity"
	case refusedPassword.MatchString(child.Stderr):
		return "Check that the token (--git-token-file) is valid and may read the repo."
	case says(noSuchRef + " HEAD"):
		return "The repo is empty or has no default branch. Push a commit, or name a branch with --git-branch."
	case says(noSuchRef):
		return "Push it, or follow another."
	case says("died of signal 9"):
		return "A child of git got SIGKILL, most likely because the kernel ran out of memory: check the memory limit."
	}
	return ""
}

// Unreachable reports whether the server could not be reached at all, as one in a private network cannot.
func (e *FetchError) Unreachable() bool {
	text := stderrOf(e.Err)
	return strings.Contains(text, "Could not resolve") || strings.Contains(strings.ToLower(text), "connect to")
}
