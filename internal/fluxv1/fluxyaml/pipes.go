package fluxyaml

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
)

// The shell reports only the last stage of a command's last pipe. Its pipefail option is no answer: many a /bin/sh
// lacks it, it misses all but the last pipe, and it fails both "yes | head -1" and a grep with no match.
// So each stage is made to write its own exit status to a file, which changes nothing that the command can see.

// stage is one command of a pipe.
type stage struct {
	// start and end are offsets in the script.
	start, end uint
	line       uint
	// program is empty unless the stage is a simple command whose name is spelt out.
	program string
}

// brokenPipe is the status of a stage that was ended by SIGPIPE, because the next had read all that it wanted.
const brokenPipe = 128 + 13

// failed reports whether an exit status means that the stage did not do its work.
func (s stage) failed(status int) bool {
	noMatch := status == 1 && slices.Contains([]string{"grep", "egrep", "fgrep"}, s.program)
	return status != 0 && status != brokenPipe && !noMatch
}

// runChecked runs a script, and fails if any stage of one of its pipes does.
func runChecked(ctx context.Context, shell process.Command, script string) ([]byte, error) {
	stages := findStages(script)
	if len(stages) == 0 {
		return withScript(shell, script).Output(ctx)
	}
	log, err := os.CreateTemp("", "weir-pipes-")
	if err != nil {
		return nil, fmt.Errorf("%s could not start: %w", shell.Name, err)
	}
	defer os.Remove(log.Name())
	defer log.Close()

	stdout, stderr, err := withScript(shell, instrument(script, stages, log.Name())).Outputs(ctx)
	if err != nil {
		return nil, err
	}
	for {
		var index, status int
		_, err := fmt.Fscanln(log, &index, &status)
		if err != nil || index < 0 || index >= len(stages) {
			return stdout, nil //nolint:nilerr // the log has ended
		}
		if stages[index].failed(status) {
			return nil, pipeError(shell.Name, stages[index], status, stderr)
		}
	}
}

func pipeError(name string, s stage, status int, stderr string) error {
	outcome := fmt.Sprintf("has a pipe that failed: on line %d of its command, %s exited with code %d",
		s.line, cmp.Or(s.program, "a stage"), status)
	return &object.HintedError{
		Err:  &process.Error{Name: name, Outcome: outcome, Stderr: stderr, Code: status},
		Hint: "If that stage may fail, write it as: { COMMAND || true; }",
	}
}

// instrument has each stage append its index and its exit status to a file. Every line keeps its number.
func instrument(script string, stages []stage, log string) string {
	type insertion struct {
		offset uint
		text   string
	}
	var insertions []insertion
	for i, s := range stages {
		insertions = append(insertions, insertion{s.start, fmt.Sprintf(" { weir_stage %d; ", i)}, insertion{s.end, "; } "})
	}
	slices.SortFunc(insertions, func(a, b insertion) int { return cmp.Compare(b.offset, a.offset) })
	for _, in := range insertions {
		script = script[:in.offset] + in.text + script[in.offset:]
	}
	// A stage runs in a subshell of its own, so the trap fires when the stage ends, in whatever way.
	const define = `weir_stage() { trap "echo $1 \$? >>\"\$weir_log\"" EXIT; }; `
	return "weir_log='" + strings.ReplaceAll(log, "'", `'\''`) + "'; " + define + script
}

// findStages lists the stages of all pipes, but for those whose status the script itself tests.
// A script that is not POSIX has none, and the shell says what is wrong with it.
func findStages(script string) []stage {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	var stages []stage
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
		if pipe, ok := statement.Cmd.(*syntax.BinaryCmd); ok && pipe.Op == syntax.Pipe {
			piped[pipe.X], piped[pipe.Y] = true, true
		} else if piped[statement] && !tested[statement] {
			stages = append(stages, stageOf(statement))
		}
		return true
	})
	return stages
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
		if command.Op != syntax.Pipe {
			found = append(found, command.X)
		}
		if tested {
			found = append(found, command.Y)
		}
	}
	return found
}

func stageOf(statement *syntax.Stmt) stage {
	// The statement's own extent would take in the "!" of the whole pipe, and the text of a here-document.
	s := stage{start: math.MaxUint, line: statement.Pos().Line()}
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
