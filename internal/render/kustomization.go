package render

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
)

var kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func kustomizationIn(entries []git.Entry) (git.Entry, bool) {
	for _, name := range kustomizationFiles {
		if entry, found := git.Find(entries, name); found && entry.Type != git.Dir {
			return entry, true
		}
	}
	return git.Entry{}, false
}

// kustomization is what can be known of a kustomization without building it.
type kustomization struct {
	id        string
	component bool
	// paths are the local files and directories that it names.
	paths []string
}

var relativePath = regexp.MustCompile(`\.\./[^\s"',\]}#]+`)

func outlineKustomization(data []byte, id string) *kustomization {
	k := &kustomization{id: id}
	doc, bad := document.First(data)
	if bad == nil && doc.Root != nil {
		k.component = document.Scalar(doc.Root, "kind") == "Component"
		for _, ref := range references(doc.Root) {
			if !isRemote(ref.path()) {
				k.paths = append(k.paths, ref.path())
			}
		}
	}
	// An overlay that is broken, or has a misspelt key, must still keep its base
	// from being deployed, so all that looks like a path upwards counts.
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		k.paths = append(k.paths, relativePath.FindAllString(line, -1)...)
	}
	return k
}

// reference is a place where a kustomization names a file, a directory or a URL.
type reference struct {
	node *yaml.Node
	// key is the "name=" before a generator's file.
	key string
	// role is the field that holds it.
	role string
}

func (r reference) path() string { return strings.TrimPrefix(r.node.Value, r.key) }

func references(root *yaml.Node) []reference {
	var refs []reference
	add := func(role string, nodes ...*yaml.Node) {
		for _, node := range nodes {
			// Some fields take YAML text in place of a path.
			node = document.Follow(node)
			if node == nil || node.Kind != yaml.ScalarNode || node.Value == "" || strings.ContainsAny(node.Value, "\n{") {
				continue
			}
			ref := reference{node: node, role: role}
			key, _, keyed := strings.Cut(node.Value, "=")
			if keyed && strings.HasSuffix(role, "Generator") && !strings.Contains(key, "/") {
				ref.key = key + "="
			}
			refs = append(refs, ref)
		}
	}
	for _, field := range []string{
		"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
		"patchesStrategicMerge",
	} {
		add(field, document.Items(root, field)...)
	}
	for _, field := range []string{"patches", "patchesJson6902", "replacements"} {
		for _, item := range document.Items(root, field) {
			add(field, document.Lookup(item, "path"))
		}
	}
	for _, field := range []string{"configMapGenerator", "secretGenerator"} {
		for _, item := range document.Items(root, field) {
			add(field, document.Items(item, "files")...)
			add(field, document.Items(item, "envs")...)
			add(field, document.Lookup(item, "env"))
		}
	}
	for _, item := range document.Items(root, chartsField) {
		add(valuesRole, document.Lookup(item, "valuesFile"))
		add(valuesRole, document.Items(item, "additionalValuesFiles")...)
	}
	add("openapi", document.Lookup(root, "openapi", "path"))
	return refs
}
