package fluxyaml

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
	"github.com/weir-gitops/weir/internal/render"
)

// The shell reports only the status of a script's last command. Its options do not help. Many versions of /bin/sh
// lack pipefail, which also fails "yes | head -1" and a grep with no match, and -e stops scripts that expect to go on.
// So each step is made to write its own exit status to a file, which changes nothing that the script can see.

// step is a part of a script whose status the shell would drop: a stage of a pipe, or a command that others follow.
type step struct {
	// start and end are offsets in the script.
	start, end uint
	line       uint
	piped      bool
	// program is empty unless the step is a simple command whose name is spelt out.
	program string
}

// brokenPipe is the status of a step that was ended by SIGPIPE, because its reader had all that it wanted.
const brokenPipe = 128 + 13

// failed reports whether an exit status means that the step did not do its work.
func (s step) failed(status int) bool {
	answersNo := status == 1 && slices.Contains([]string{"grep", "egrep", "fgrep", "test", "["}, s.program)
	return status != 0 && status != brokenPipe && !answersNo
}

// outcome leaves out the step's arguments, which may hold a token.
func (s step) outcome(status int) string {
	return fmt.Sprintf("on line %d of its command, %s exited with code %d", s.line, cmp.Or(s.program, "a step"), status)
}

// runChecked runs a script, and fails if any stage of one of its pipes does. It also returns the other commands
// that failed without stopping the script.
func runChecked(ctx context.Context, shell process.Command, script string) ([]byte, []render.Failure, error) {
	steps := findSteps(script)
	if len(steps) == 0 {
		stdout, err := withScript(shell, script).Output(ctx)
		return stdout, nil, err
	}
	log, err := os.CreateTemp("", "weir-steps-")
	if err != nil {
		return nil, nil, fmt.Errorf("%s could not start: %w", shell.Name, err)
	}
	defer func() { _ = os.Remove(log.Name()) }()
	defer log.Close()

	stdout, stderr, err := withScript(shell, instrument(script, steps, log.Name())).Outputs(ctx)
	if err != nil {
		return nil, nil, err
	}
	statuses := readStatuses(log)
	var failures []render.Failure
	for i, s := range steps {
		bad := slices.IndexFunc(statuses[i], s.failed)
		if bad < 0 {
			continue
		}
		status := statuses[i][bad]
		if s.piped {
			return nil, nil, pipeError(shell.Name, s, status, stderr)
		}
		failures = append(failures, render.Failure{
			ID: object.Digest([]byte(script[s.start:s.end])), Outcome: s.outcome(status),
		})
	}
	return stdout, failures, nil
}

// readStatuses gives the exit statuses of each step, by its index. A step in a loop has several.
func readStatuses(log io.Reader) map[int][]int {
	statuses := map[int][]int{}
	lines := bufio.NewReader(log)
	for {
		var index, status int
		if _, err := fmt.Fscanln(lines, &index, &status); err != nil {
			return statuses
		}
		statuses[index] = append(statuses[index], status)
	}
}

func pipeError(name string, s step, status int, stderr string) error {
	return &object.HintedError{
		Err: &process.Error{
			Name: name, Outcome: "has a pipe that failed: " + s.outcome(status), Stderr: stderr, Code: status,
		},
		Hint: "If that stage may fail, write it as: { COMMAND || true; }",
	}
}

// prelude defines the functions that instrument calls. A stage of a pipe runs in a subshell of its own,
// so the trap fires when the stage ends, in whatever way.
const prelude = `weir_ended() { [ "$2" = 0 ] || echo "$1 $2" >>"$weir_log"; return "$2"; }; ` +
	`weir_stage() { trap "echo $1 \"\$?\" >>\"\$weir_log\"" EXIT; }; `

// instrument has each step append its index and its exit status to a file. Every line keeps its number.
func instrument(script string, steps []step, log string) string {
	type insertion struct {
		offset uint
		text   string
	}
	var insertions []insertion
	for i, s := range steps {
		before, after := " { ", fmt.Sprintf(`; weir_ended %d "$?"; } `, i)
		if s.piped {
			before, after = fmt.Sprintf(" { weir_stage %d; ", i), "; } "
		}
		insertions = append(insertions, insertion{s.start, before}, insertion{s.end, after})
	}
	slices.SortFunc(insertions, func(a, b insertion) int { return cmp.Compare(b.offset, a.offset) })
	for _, in := range insertions {
		script = script[:in.offset] + in.text + script[in.offset:]
	}
	return "weir_log='" + strings.ReplaceAll(log, "'", `'\''`) + "'; " + prelude + script
}

// parse falls back on Bash's syntax, much of which BusyBox's /bin/sh takes too.
func parse(script string) (*syntax.File, error) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), "")
	if err == nil {
		return file, nil
	}
	return syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
}

// findSteps lists the steps of a script, but for those whose status the script itself tests.
// A script that does not parse has none, and the shell says what is wrong with it.
func findSteps(script string) []step {
	file, err := parse(script)
	if err != nil || len(file.Stmts) == 0 {
		return nil
	}
	last := file.Stmts[len(file.Stmts)-1] // its status is the script's
	var steps []step
	piped, tested := map[*syntax.Stmt]bool{}, map[*syntax.Stmt]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		statement, ok := node.(*syntax.Stmt)
		if !ok {
			return !hasEscapedBackquote(script, node)
		}
		tested[statement] = tested[statement] || statement.Negated
		for _, condition := range conditions(statement, tested[statement]) {
			tested[condition] = true
		}
		if pipe, ok := statement.Cmd.(*syntax.BinaryCmd); ok && isPipe(pipe) {
			piped[pipe.X], piped[pipe.Y] = true, true
			return true
		}
		_, simple := statement.Cmd.(*syntax.CallExpr)
		followed := simple && statement != last && !statement.Background
		if !tested[statement] && (piped[statement] || followed) {
			steps = append(steps, stepOf(statement, piped[statement]))
		}
		return true
	})
	return steps
}

func isPipe(command *syntax.BinaryCmd) bool {
	return command.Op == syntax.Pipe || command.Op == syntax.PipeAll
}

// hasEscapedBackquote finds old-style substitutions that are nested, in which the parser's offsets are not exact.
func hasEscapedBackquote(script string, node syntax.Node) bool {
	substitution, ok := node.(*syntax.CmdSubst)
	return ok && substitution.Backquotes && strings.Contains(script[node.Pos().Offset():node.End().Offset()], "\\`")
}

// conditions are the parts of a statement whose status decides what runs next.
func conditions(statement *syntax.Stmt, tested bool) []*syntax.Stmt {
	var found []*syntax.Stmt
	switch command := statement.Cmd.(type) {
	case *syntax.IfClause:
		for clause := command; clause != nil; clause = clause.Else {
			found = append(found, clause.Cond...)
		}
	case *syntax.WhileClause:
		found = command.Cond
	case *syntax.BinaryCmd:
		if command.Op == syntax.OrStmt || command.Op == syntax.AndStmt && tested {
			found = append(found, command.X)
		} else if command.Op == syntax.AndStmt {
			// A failure before && skips the rest, so it is worth noting.
			// But it must not fail the script, as a pipe's would.
			found = finalPipe(command.X)
		}
		if tested {
			found = append(found, command.Y)
		}
	}
	return found
}

// finalPipe gives the last part of a list that is joined by && and ||, if that part is a pipe.
func finalPipe(statement *syntax.Stmt) []*syntax.Stmt {
	command, ok := statement.Cmd.(*syntax.BinaryCmd)
	switch {
	case !ok:
		return nil
	case isPipe(command):
		return []*syntax.Stmt{statement}
	}
	return finalPipe(command.Y)
}

func stepOf(statement *syntax.Stmt, piped bool) step {
	// The statement's own extent would take in the "!" of the whole pipe, and the text of a here-document.
	s := step{start: math.MaxUint, line: statement.Pos().Line(), piped: piped}
	if statement.Cmd != nil {
		s.start, s.end = statement.Cmd.Pos().Offset(), statement.Cmd.End().Offset()
	}
	for _, redirect := range statement.Redirs {
		s.start, s.end = min(s.start, redirect.Pos().Offset()), max(s.end, redirect.Word.End().Offset())
	}
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		_, s.program = path.Split(call.Args[0].Lit())
	}
	return s
}
