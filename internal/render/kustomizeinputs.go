package render

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// inputs checks each file on its way into Kustomize. Kustomize has no limits, and its own errors have no lines and
// quote secrets.
type inputs struct {
	// top is the unit's kustomization.
	top         object.Origin
	keepOrigins bool
	// noHooks is set if hooks are ordinary objects, which need a name.
	noHooks bool
	// roles gives the field of a kustomization that names each file.
	roles map[string]string
	// manifests are those of each file.
	manifests map[string][]manifestLine
	// problems stop the build, and warnings do not.
	problems, warnings []object.Problem
	secrets            redact.Secrets
}

// manifestLine is a manifest, and the line of its file on which it begins.
type manifestLine struct {
	kind, name string
	line       int
}

func newInputs() *inputs {
	return &inputs{roles: map[string]string{}, manifests: map[string][]manifestLine{}}
}

func (in *inputs) refuse(label string, f *document.Fault) error {
	in.problems = append(in.problems, f.Problem(label))
	return f
}

// read checks a file, and returns it in the form that Kustomize reads right.
func (in *inputs) read(name, label string, data []byte) ([]byte, error) {
	role := in.roles[name]
	if role == "secretGenerator" {
		in.secrets = append(in.secrets, envValues(data)...)
	}
	if strings.HasSuffix(role, "Generator") {
		return data, nil // its bytes are the value
	}
	defer oneLargeAtATime(data)()
	var clean [][]byte
	for doc, bad := range document.All(data) {
		if bad == nil && doc.Root != nil {
			bad = in.check(name, doc)
		}
		if bad != nil && (role != "" || bad.OverLimit) {
			return nil, in.refuse(label, bad)
		}
		if bad == nil && doc.Root != nil {
			clean = append(clean, bytes.TrimPrefix(doc.Text, []byte("---\n")))
		}
	}
	if role != "resources" && role != "bases" && len(clean) != 1 || role == "" {
		return data, nil
	}
	return joinDocuments(clean), nil
}

// joinDocuments writes a stream with the only separator that Kustomize splits on.
func joinDocuments(texts [][]byte) []byte {
	var stream []byte
	for i, text := range texts {
		if i > 0 {
			stream = append(stream, "---\n"...)
		}
		for line := range bytes.Lines(text) {
			if document.IsMarker(line, "---") {
				line = bytes.TrimLeft(line[3:], " \t")
			}
			stream = append(stream, line...)
		}
		if !bytes.HasSuffix(stream, []byte("\n")) && i < len(texts)-1 {
			stream = append(stream, '\n')
		}
	}
	return stream
}

func (in *inputs) check(name string, doc *document.Document) *document.Fault {
	if bad := doc.CheckLimits(); bad != nil {
		return bad
	}
	in.noteSecrets(doc.Root)
	if faults := doc.CheckKeys(doc.Root); len(faults) > 0 {
		return faults[0]
	}
	if in.roles[name] == "resources" && !in.noHooks {
		nameHook(doc)
	}
	manifests := []*yaml.Node{doc.Root}
	if strings.HasSuffix(document.Scalar(doc.Root, "kind"), "List") && document.Lookup(doc.Root, "items") != nil {
		manifests = document.Items(doc.Root, "items")
	}
	for _, m := range manifests {
		s := manifestLine{document.Scalar(m, "kind"), document.Scalar(m, "metadata", "name"), doc.Line(m)}
		if in.roles[name] == "resources" && m.Kind == yaml.MappingNode && (s.kind == "" || s.name == "") {
			return &document.Fault{Line: s.line, Message: "is listed under resources, but has no kind or no metadata.name"}
		}
		in.manifests[name] = append(in.manifests[name], s)
	}
	return nil
}

// nameHook is object.NameHook for a document, since Kustomize takes no object without a name.
func nameHook(doc *document.Document) {
	metadata := document.Lookup(doc.Root, "metadata")
	prefix := document.Lookup(metadata, "generateName")
	if prefix == nil || document.Lookup(metadata, "name") != nil {
		return
	}
	var annotations map[string]string
	if node := document.Lookup(metadata, "annotations"); node == nil || node.Decode(&annotations) != nil {
		return
	}
	name := object.GeneratedName(prefix.Value, annotations)
	if name == "" {
		return
	}
	prefix.Value = object.GeneratedMark
	metadata.Content = append(metadata.Content,
		&yaml.Node{Kind: yaml.ScalarNode, Value: "name"}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name})
	doc.Text, _ = yaml.Marshal(doc.Root) // It has just been parsed.
}

// line finds a manifest in a file. Its name may since have gained a prefix or a suffix.
func (in *inputs) line(file, kind, name string) int {
	var best manifestLine
	for _, s := range in.manifests[file] {
		if s.kind == kind && strings.Contains(name, s.name) && len(s.name) > len(best.name) {
			best = s
		}
	}
	return best.line
}

// checkKustomization gives a line to the mistakes that are most often made in one.
func checkKustomization(doc *document.Document) []*document.Fault {
	var faults []*document.Fault
	for i := 0; i < len(doc.Root.Content); i += 2 {
		switch key := doc.Root.Content[i]; {
		case strings.EqualFold(key.Value, "helmChartInflationGenerator"):
			faults = append(faults, &document.Fault{
				Line: doc.Line(key), Message: key.Value + " would run the helm program, which weir does not do",
				Hint: "Write it as helmCharts, which weir renders itself.",
			})
		case key.Tag != "!!merge" && !isKustomizationField(key.Value):
			faults = append(faults,
				&document.Fault{Line: doc.Line(key), Message: fmt.Sprintf("a kustomization has no field %q", key.Value)})
		}
	}
	return faults
}

// checkInlineYAML applies the limits to the patches and the plugins' settings that a kustomization holds as text.
func checkInlineYAML(doc *document.Document) []*document.Fault {
	var texts []*yaml.Node
	for _, field := range []string{"patchesStrategicMerge", "generators", "transformers", "validators"} {
		texts = append(texts, document.Items(doc.Root, field)...)
	}
	for _, field := range []string{"patches", "patchesJson6902"} {
		for _, item := range document.Items(doc.Root, field) {
			texts = append(texts, document.Lookup(item, "patch"))
		}
	}
	var meter document.Budget
	for _, text := range texts {
		bad := meter.Check([]byte(document.Scalar(text)))
		if bad != nil {
			return []*document.Fault{{Line: doc.Line(text), Message: "the YAML that is given here as text: " + bad.Message}}
		}
	}
	return nil
}

var kustomizationFields = reflect.VisibleFields(reflect.TypeFor[types.Kustomization]())

func isKustomizationField(key string) bool {
	return slices.ContainsFunc(kustomizationFields, func(field reflect.StructField) bool {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		return strings.EqualFold(name, key)
	})
}
