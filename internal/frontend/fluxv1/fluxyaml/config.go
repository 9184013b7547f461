// Package fluxyaml obeys .flux.yaml files: it runs their generators, applies their patch file, and makes updates
// through either.
package fluxyaml

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

const fileName = ".flux.yaml"

// config is a .flux.yaml. It can be used only if it has no problems.
type config struct {
	label string
	// scans is set if it leaves the directory to be read as plain files.
	scans      bool
	generators []command
	// patchFile is empty if updaters make the changes.
	patchFile string
	updaters  []updater
	problems  []object.Problem

	doc *document.Document
}

// command has no text where an updater lacks it.
type command struct {
	object.Origin
	text    string
	timeout time.Duration
}

type updater struct{ image, policy command }

// find looks in a directory, and then in each above it. It gives nil if there is none.
func find(snap git.Snapshot, dir string) *config {
	for ; ; dir = path.Dir(dir) {
		entries, _ := snap.List(dir) // the walk reports what cannot be read
		if _, found := git.Find(entries, fileName); found {
			return read(snap, path.Join(dir, fileName))
		}
		if dir == "." || git.Escapes(dir) {
			return nil
		}
	}
}

func read(snap git.Snapshot, file string) *config {
	c := &config{label: snap.Label(file)}
	data, _, err := git.ReadResolved(snap, file)
	if err != nil {
		c.fail(0, err.Error(), "")
		return c
	}
	doc, bad := document.First(data)
	if bad == nil {
		bad = doc.CheckLimits()
	}
	switch {
	case bad != nil:
		c.problems = append(c.problems, bad.Problem(c.label))
	case doc.Root == nil:
		c.fail(0, "is empty", "It needs version: 1, and one of "+strings.Join(modes, ", ")+".")
	default:
		c.doc = doc
		c.parse(doc.Root)
	}
	return c
}

var modes = []string{"commandUpdated", "patchUpdated", "scanForFiles"}

func (c *config) fail(line int, message, hint string) {
	c.problems = append(c.problems, object.Problem{
		Severity: object.Error,
		Origin:   object.Origin{File: c.label, Line: line},
		Message:  message,
		Hint:     hint,
	})
}

func (c *config) refuse(node *yaml.Node, format string, args ...any) {
	c.fail(c.doc.Line(node), fmt.Sprintf(format, args...), "")
}

// only adds a problem unless a node is a mapping that has no keys but these.
func (c *config) only(node *yaml.Node, what string, keys ...string) {
	node = document.Follow(node)
	if node.Kind != yaml.MappingNode {
		c.refuse(node, "%s must be a mapping", what)
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if !slices.Contains(keys, pair[0].Value) && pair[0].Tag != "!!merge" {
			c.refuse(pair[0], "%s has no field %q", what, pair[0].Value)
		}
	}
}

func (c *config) parse(root *yaml.Node) {
	c.only(root, fileName, append([]string{"version"}, modes...)...)
	if version := document.Lookup(root, "version"); version == nil || version.Value != "1" {
		c.refuse(root, "it needs version: 1")
	}
	given := slices.DeleteFunc(slices.Clone(modes), func(mode string) bool { return document.Lookup(root, mode) == nil })
	if len(given) != 1 {
		c.refuse(root, "it needs exactly one of %s", strings.Join(modes, ", "))
		return
	}
	switch mode := document.Lookup(root, given[0]); given[0] {
	case "scanForFiles":
		c.scans = true
		if mode.Tag != "!!null" {
			c.only(mode, given[0])
		}
	case "patchUpdated":
		c.only(mode, given[0], "generators", "patchFile")
		c.readGenerators(mode)
		c.patchFile = document.Scalar(mode, "patchFile")
		if c.patchFile == "" {
			c.refuse(mode, "patchUpdated needs a patchFile")
		}
	default:
		c.readGenerators(mode)
		for _, entry := range document.Items(mode, "updaters") {
			c.updaters = append(c.updaters, updater{
				c.command(document.Lookup(entry, "containerImage")), c.command(document.Lookup(entry, "policy")),
			})
		}
	}
}

func (c *config) readGenerators(mode *yaml.Node) {
	if list := document.Lookup(mode, "generators"); list == nil || list.Kind != yaml.SequenceNode {
		c.refuse(mode, "it needs a list of generators")
	}
	for _, entry := range document.Items(mode, "generators") {
		known := len(c.problems)
		generator := c.command(entry)
		c.generators = append(c.generators, generator)
		if strings.TrimSpace(generator.text) == "" && len(c.problems) == known {
			c.refuse(entry, "a generator needs a command")
		}
	}
}

func (c *config) command(node *yaml.Node) (parsed command) {
	if node == nil || node.Tag == "!!null" {
		return parsed
	}
	c.only(node, "a command", "command", "timeout")
	parsed = command{Origin: object.Origin{File: c.label, Line: c.doc.Line(node)}, text: document.Scalar(node, "command")}
	if given := document.Lookup(node, "command"); given != nil && given.Kind != yaml.ScalarNode {
		c.refuse(given, "a command must be one string, for the shell")
	}
	if text := document.Scalar(node, "timeout"); text != "" {
		var err error
		parsed.timeout, err = time.ParseDuration(text)
		if err != nil {
			c.refuse(document.Lookup(node, "timeout"), "timeout %q is not a time such as 30s or 5m", text)
		}
	}
	return parsed
}
