package render

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/redact"
)

// isRevealed reports whether a file is the plain text of one that git has in a hidden form, whose name ends in suffix.
func isRevealed(snap git.Snapshot, file, suffix string) bool {
	if snap == nil || suffix == "" {
		return false
	}
	_, err := snap.Read(file + suffix)
	return err == nil
}

// namingKeys say what a manifest or a patch is about. Their values recur in other objects, and in the names of images.
var namingKeys = []string{"apiVersion", "kind", "metadata", "name", "image", "selector"}

// revealedValues are the secrets of a file that was hidden whole: a manifest's values, or an env file's.
func revealedValues(data []byte) redact.Secrets {
	var values redact.Secrets
	for doc, bad := range document.All(data) {
		if bad != nil || doc.CheckLimits() != nil || doc.Root != nil && doc.Root.Kind == yaml.ScalarNode {
			return envValues(data)
		}
		values = append(values, contentValues(doc.Root)...)
	}
	return values
}

// contentValues returns the scalars under a node, less the keys and all that is under one of namingKeys.
func contentValues(node *yaml.Node) (values redact.Secrets) {
	node = document.Follow(node)
	if node == nil {
		return nil
	}
	if node.Kind == yaml.ScalarNode {
		return redact.Secrets{node.Value}
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 && !slices.Contains(namingKeys, node.Content[i-1].Value) {
			values = append(values, contentValues(child)...)
		}
	}
	return values
}

// envValues are what a generator may make of a file: one value, or one for each line.
func envValues(data []byte) redact.Secrets {
	values := redact.Secrets{string(data)}
	for line := range strings.Lines(string(data)) {
		if _, value, found := strings.Cut(line, "="); found {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
