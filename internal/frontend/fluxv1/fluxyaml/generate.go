package fluxyaml

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
)

// Generator runs what .flux.yaml files say.
type Generator struct {
	// Timeout is for a command that gives none.
	Timeout time.Duration
}

// Claim implements render.Generator. A .flux.yaml that is broken claims its directory too, or the files there would be
// applied as they are.
func (Generator) Claim(snap git.Snapshot, name string) (string, bool) {
	_, entry, err := git.Resolve(snap, name)
	if err != nil || entry.Type != git.Dir && path.Base(name) != fileName {
		return "", false
	}
	if entry.Type != git.Dir {
		name = path.Dir(name)
	}
	c := find(snap, name)
	return name, c != nil && (!c.scans || len(c.problems) > 0)
}

// Generate implements render.Generator.
func (g Generator) Generate(
	ctx context.Context, snap git.Snapshot, checkout *git.Checkout, dir string,
) ([]render.Output, []object.Problem) {
	c := find(snap, dir)
	outputs, problems := g.generate(ctx, c, checkout, dir)
	if len(problems) > 0 || c.patchFile == "" {
		return outputs, problems
	}
	patches, problems := readPatches(snap, dir, c)
	if len(problems) > 0 {
		return nil, problems
	}
	return patches.applyTo(outputs)
}

func (g Generator) generate(
	ctx context.Context, c *config, checkout *git.Checkout, dir string,
) (outputs []render.Output, problems []object.Problem) {
	if c == nil {
		return nil, []object.Problem{{
			Severity: object.Error,
			Origin:   object.Origin{File: dir},
			Message:  "has no " + fileName + " any more",
		}}
	}
	if len(c.problems) > 0 {
		return nil, c.problems
	}
	repeats := map[string]int{}
	for _, generator := range c.generators {
		shell := g.shell("the generator for "+dir, generator, checkout, dir, checkout.Env)
		data, failures, err := runChecked(ctx, shell, generator.text)
		if err != nil {
			return nil, []object.Problem{generatorProblem(generator, err)}
		}
		repeats[generator.text]++
		id := object.Digest(fmt.Append(nil, repeats[generator.text], ":", generator.text))
		outputs = append(outputs, render.Output{Origin: generator.Origin, ID: id, Data: data, Failures: failures})
	}
	return outputs, nil
}

func generatorProblem(generator command, err error) object.Problem {
	problem := object.Problem{Severity: object.Error, Origin: generator.Origin, Message: err.Error()}
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		problem.Hint = hinted.Hint
	}
	if child, ok := errors.AsType[*process.Error](err); ok && child.TimedOut {
		problem.Hint = "Give the command a longer timeout, or raise --sync-timeout."
	}
	return problem
}

// shell prepares the process for a command, but for its script. The name leaves the command's text out of any
// error, since its place is given and it may hold a token.
func (g Generator) shell(name string, c command, checkout *git.Checkout, dir string, env []string) process.Command {
	if c.timeout < time.Second {
		c.timeout = g.Timeout
	}
	return process.Command{
		Name: name, Dir: filepath.Join(checkout.Dir, dir), Env: env, Timeout: c.timeout,
		Secrets: slices.Concat(checkout.Secrets, credentialsIn(env)),
	}
}

// credentialName matches the usual names of variables that hold a credential, such as VAULT_TOKEN and SOPS_AGE_KEY.
var credentialName = regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSPHRASE|KEY)$`)

// credentialsIn finds the values of an environment that no error may show. A command prints them under set -x.
func credentialsIn(env []string) redact.Secrets {
	var values redact.Secrets
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if value != "" && credentialName.MatchString(name) {
			values = append(values, value)
		}
	}
	return values
}

func withScript(shell process.Command, script string) process.Command {
	shell.Args = []string{"/bin/sh", "-c", script}
	return shell
}

func asError(problems []object.Problem) error {
	return &object.HintedError{Err: errors.New(problems[0].String()), Hint: problems[0].Hint}
}
