package render

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// noteSecrets gathers what may be a Secret's value in a manifest, a patch or a kustomization.
func (in *inputs) noteSecrets(node *yaml.Node) {
	add := func(value string) {
		plain, _ := base64.StdEncoding.DecodeString(value) // if it is not base64, the value itself is enough
		in.secrets = append(in.secrets, value, string(plain))
	}
	for _, generator := range document.Items(node, "secretGenerator") {
		for _, literal := range document.Items(generator, "literals") {
			_, value, _ := strings.Cut(document.Scalar(literal), "=")
			in.secrets = append(in.secrets, document.Scalar(literal), value, strings.Trim(value, `"'`))
		}
	}
	path := document.Scalar(node, "path")
	if document.Scalar(node, "op") != "" && (strings.HasPrefix(path, "/data") || strings.HasPrefix(path, "/stringData")) {
		eachValue(document.Lookup(node, "value"), add)
	}
	eachValue(document.Lookup(node, "stringData"), add)
	if kind := document.Scalar(node, "kind"); kind == "" || kind == object.Secret.Kind {
		eachValue(document.Lookup(node, "data"), add)
	}
	nested := slices.Concat(document.Items(node), document.Items(node, "items"), document.Items(node, "patches"),
		document.Items(node, "patchesJson6902"), document.Items(node, "patchesStrategicMerge"))
	if patch := document.Lookup(node, "patch"); patch != nil {
		nested = append(nested, patch)
	}
	for _, inner := range nested {
		if !strings.Contains(document.Scalar(inner), ":") {
			in.noteSecrets(inner)
			continue
		}
		in.secrets = append(in.secrets, secretsOf([]byte(inner.Value))...)
	}
}

// secretsOf gives what may be the values of Secrets in a manifest, a patch or a kustomization.
func secretsOf(data []byte) redact.Secrets {
	in := newInputs()
	for doc, bad := range document.All(data) {
		if bad != nil || doc.CheckLimits() != nil {
			return redact.Secrets{string(data)} // any of it may be one
		}
		in.noteSecrets(doc.Root)
	}
	return in.secrets
}

// SecretLines gives the lines of a file, with their ends, that may hold part of a Secret's value. It goes by
// whole documents, since a value can be quoted and folded in many ways.
func SecretLines(data []byte) map[string]bool {
	text, _ := document.Decode(data) // what is not text has no lines
	lines := strings.SplitAfter(string(text), "\n")
	hidden, judged := map[string]bool{}, make([]bool, len(lines))
	for doc, bad := range document.All(data) {
		if bad != nil || doc.CheckLimits() != nil {
			continue
		}
		in := newInputs()
		in.noteSecrets(doc.Root)
		first := doc.Line(&yaml.Node{Line: 1})
		count := bytes.Count(bytes.TrimSuffix(doc.Text, []byte("\n")), []byte("\n")) + 1
		from, to := imageLines(doc)
		for n := first; n < first+count; n++ {
			i := min(n, len(lines)) - 1
			judged[i] = true
			hidden[lines[i]] = hidden[lines[i]] || len(in.secrets) > 0 && (n < from || n >= to)
		}
	}
	suspect := bytes.Contains(bytes.ToLower(text), []byte("secret"))
	for i, line := range lines {
		hidden[line] = hidden[line] || !judged[i] && suspect
	}
	return hidden
}

// imageLines are those of a kustomization's images, if nothing else is on them.
func imageLines(doc *document.Document) (from, to int) {
	root := doc.Root
	if root == nil || root.Kind != yaml.MappingNode || root.Style == yaml.FlowStyle || doc.IsJSON ||
		bytes.Count(doc.Text, []byte("\r")) > bytes.Count(doc.Text, []byte("\r\n")) {
		return 0, 0
	}
	for i := 0; i < len(root.Content); i += 2 {
		if from > 0 {
			return from, doc.Line(root.Content[i])
		}
		if root.Content[i].Value == "images" {
			from, to = doc.Line(root.Content[i]), math.MaxInt
		}
	}
	return from, to
}

// eachValue visits the scalars under a node, less the keys.
func eachValue(node *yaml.Node, visit func(string)) {
	node = document.Follow(node)
	if node == nil {
		return
	}
	if node.Kind == yaml.ScalarNode {
		visit(node.Value)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			eachValue(child, visit)
		}
	}
}
