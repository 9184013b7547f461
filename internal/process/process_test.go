//go:build unix

package process

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/redact"
)

func shell(script string) Command {
	return Command{Name: "job", Args: []string{"sh", "-c", script}, Timeout: time.Minute}
}

func TestErrorSaysHowTheChildEnded(t *testing.T) {
	slow := shell("sleep 600")
	slow.Timeout = 10 * time.Millisecond
	for want, command := range map[string]Command{
		"job exited with code 3: one; two": shell(`printf 'one\r\n\ntwo\n' >&2; exit 3`),
		"job was killed by SIGTERM":        shell("kill -TERM $$"),
		"job did not finish in 10ms":       slow,
		"job printed more than 64 MiB":     shell("cat /dev/zero"),
		"job could not start":              {Name: "job", Args: []string{t.TempDir() + "/missing"}, Timeout: time.Minute},
	} {
		if _, err := command.Output(t.Context()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCancelledCommandReturnsTheCause(t *testing.T) {
	cause := errors.New("a newer commit")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if _, err := shell("true").Output(ctx); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestSecretOfSeveralLinesIsMaskedInAnError(t *testing.T) {
	const secret = "ab1\ncd2\nef3"
	command := shell("cat >&2; exit 1")
	command.Stdin, command.Secrets = []byte("bad key:\n"+secret), redact.Secrets{secret}
	_, err := command.Output(t.Context())
	if want := "job exited with code 1: bad key:; ***"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestSessionAnswersUntilItsChildEnds(t *testing.T) {
	session, err := shell(`read -r line; echo "got $line"; read -r line; echo bye >&2; exit 4`).Start()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	var answer string
	read := func(r *bufio.Reader) (err error) {
		answer, err = r.ReadString('\n')
		return err
	}
	if err := session.Exchange("one\n", read); err != nil || answer != "got one\n" {
		t.Errorf("got %q, %v", answer, err)
	}
	if err := session.Exchange("two\n", read); err == nil || err.Error() != "job exited with code 4: bye" {
		t.Errorf("got %v", err)
	}
}
