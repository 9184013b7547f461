package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-gitops/weir/internal/object"
)

// ui is a command's standard input, output and error, with the output format that was asked for.
type ui struct {
	in       *os.File
	out, err *screen
	progress *progress
	format   choice
}

func newUI(in, out, err *os.File) *ui {
	u := &ui{
		in:     in,
		out:    newScreen(out),
		err:    newScreen(err),
		format: newChoice("text", "json"),
	}
	u.progress = &progress{screen: u.err}
	return u
}

func (u *ui) bind(command *cobra.Command) { u.format.bind(command, "output", "o", "output format") }

// bindWith is for a command that has more formats than the others.
func (u *ui) bindWith(command *cobra.Command, more ...string) {
	own := &choice{value: u.format.value, options: slices.Concat(u.format.options, more)}
	own.bind(command, "output", "o", "output format")
	command.PreRun = func(*cobra.Command, []string) { u.format.value = own.value }
}

// confirm asks before something that cannot be undone.
func (u *ui) confirm(ctx context.Context, question string) error {
	if !isTerminal(u.in) {
		return &object.HintedError{
			Err:  errors.New("nothing was changed, since there is no terminal to ask on"),
			Hint: "Confirm with --yes.",
		}
	}
	u.err.write(question + " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(u.in).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		u.err.write("\n")
	}
	return errors.New("nothing was changed")
}

func (u *ui) json() bool { return u.format.value == "json" }

// print writes a report as JSON if that was asked for, and otherwise calls text.
func (u *ui) print(report any, text func()) {
	if u.json() {
		writeJSON(u.out, report)
	} else {
		text()
	}
}

// style is an ANSI colour.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// screen is standard output or error.
type screen struct {
	*os.File
	terminal, colour bool
}

func newScreen(file *os.File) *screen {
	terminal := isTerminal(file) && os.Getenv("TERM") != "dumb"
	return &screen{File: file, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (s *screen) write(text string) { _, _ = io.WriteString(s, text) } // there is nowhere to report it

// line writes one line, which may hold untrusted text, such as a commit's subject.
func (s *screen) line(style style, format string, args ...any) {
	s.write(s.paint(style, fmt.Sprintf(format, args...)) + "\n")
}

func (s *screen) paint(style style, text string) string {
	text = printable(text)
	if !s.colour || style == plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// printable escapes the control characters that a terminal would act on.
func printable(text string) string {
	obeyed := func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
	}
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, obeyed) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if obeyed(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// indented writes the lines of a text under a heading.
func (s *screen) indented(style style, text string) {
	for line := range strings.Lines(text) {
		s.line(style, "    %s", strings.TrimSuffix(line, "\n"))
	}
}

func writeJSON(s *screen, value any) {
	encoder := json.NewEncoder(s)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // there is nowhere to report it
}

// number groups digits: 5,045.
func number(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// span gives a time in its largest useful unit.
func span(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(int(d.Seconds()), 0))
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	}
	return fmt.Sprintf("%dd", int(d.Hours()/24))
}
