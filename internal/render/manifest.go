package render

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// placed is a decoded manifest, with the nodes that say where its parts stand.
type placed struct {
	fields object.Fields
	node   *yaml.Node
	// at gives the origin of a node.
	at func(*yaml.Node) object.Origin
}

// manifest checks and decodes a document, and adds its objects.
func (b *builder) manifest(doc *document.Document, origin object.Origin) {
	if doc.Root.Kind == yaml.SequenceNode {
		b.fail(origin, "is a bare list of manifests",
			"Make each a document of its own, or put them in the items of a List.")
		return
	}
	if bad := doc.CheckLimits(); bad != nil {
		b.failAt(origin.File, bad)
		return
	}
	decodable := b.checkKeys(doc, origin.File)
	if !decodable {
		return
	}
	fields, bad := doc.Values()
	if bad != nil {
		b.failAt(origin.File, bad)
		return
	}
	b.add(placed{fields, doc.Root, func(node *yaml.Node) object.Origin {
		if node == nil {
			return origin
		}
		return object.Origin{File: origin.File, Line: doc.Line(node)}
	}})
}

// checkKeys adds a problem for each faulty key of a document, and reports whether it may still be decoded.
func (b *builder) checkKeys(doc *document.Document, file string) bool {
	ok := true
	for _, bad := range doc.CheckKeys(doc.Root) {
		problem := bad.Problem(file)
		if bad.Repeats && b.options.Plain != nil {
			problem.Severity = object.Warning
		} else {
			ok = false
		}
		b.problems = append(b.problems, problem)
	}
	return ok
}

// add adds one object, or the items of a list.
func (b *builder) add(m placed) {
	if isList(m.fields) {
		b.list(m)
		return
	}
	origin := m.at(m.node)
	if b.hasUnknownKind(m.fields, origin) {
		return
	}
	filled := b.substitute(m)
	object.NameHook(m.fields)
	if message, hint := whyNoIdentity(m.fields); message != "" {
		b.fail(origin, message, hint)
		return
	}
	if filled.identityUnknown {
		b.problems = append(b.problems, filled.problems...)
		return
	}
	o, err := object.New(m.fields, origin)
	if err != nil {
		b.fail(origin, err.Error(), "")
		return
	}
	o.Unit, o.SecretPaths = b.name, slices.Concat(filled.secretPaths, decryptedPaths(m.fields, b.decrypted))
	b.options.Aliases.Read(m.fields, &o.Directives)
	if len(filled.problems) > 0 {
		o.Notes = filled.problems // any other note may only follow from these
	}
	b.noteUnknown(o, m.fields, filled.unknown)
	b.objects = append(b.objects, o)
}

// isList tells List and RoleList from a custom kind such as AllowList, which has a name and content of its own.
func isList(fields object.Fields) bool {
	itemKind, ok := strings.CutSuffix(fields.Text("kind"), "List")
	if !ok {
		return false
	}
	if _, hasItems := fields["items"]; fields.Text("metadata", "name") == "" {
		return hasItems
	}
	members := fields.Maps("items")
	return itemKind == "" && fields.Text("apiVersion") == "v1" ||
		len(members) > 0 &&
			!slices.ContainsFunc(members, func(item object.Fields) bool { return item.Text("kind") != itemKind })
}

func (b *builder) list(m placed) {
	members, ok := m.fields["items"].([]any)
	if !ok && m.fields["items"] != nil {
		b.fail(m.at(document.Lookup(m.node, "items")), "items: expected a list", "")
	}
	for i, member := range members {
		node := document.Lookup(m.node, "items", strconv.Itoa(i))
		item, ok := member.(map[string]any)
		if !ok {
			b.fail(m.at(node), fmt.Sprintf("items[%d]: expected a manifest", i), "")
			continue
		}
		// The items of a typed list, as the server gives it, leave out their kind.
		kind := strings.TrimSuffix(m.fields.Text("kind"), "List")
		if kind != "" && item["kind"] == nil && item["apiVersion"] == nil {
			item["kind"], item["apiVersion"] = kind, m.fields["apiVersion"]
		}
		b.add(placed{item, node, m.at})
	}
}

var (
	validAPIVersion = regexp.MustCompile(`^([a-zA-Z0-9][-.a-zA-Z0-9]*/)?[a-zA-Z0-9][-a-zA-Z0-9]*$`)
	validKind       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// whyNoIdentity says what keeps a manifest from having an ID.
func whyNoIdentity(fields object.Fields) (message, hint string) {
	if strings.HasPrefix(fields.Text("kind"), object.Ciphertext) ||
		strings.HasPrefix(fields.Text("metadata", "name"), object.Ciphertext) {
		return "is still encrypted with SOPS, and ciphertext is never applied",
			"To decrypt it, use --sops. Or list the file in .weirignore."
	}
	for _, path := range []object.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		value := fields.Get(path...)
		if _, isText := value.(string); value != nil && !isText {
			return path.String() + ": expected a string", "Put the value in quotes."
		}
		switch missing := fields.Text(path...) == ""; {
		case missing && path.String() == "metadata.name" && fields.Text("metadata", "generateName") != "":
			return "has generateName but no name, so weir could not find the object again", "Give it a name, or make it a hook."
		case missing && path.String() != "metadata.namespace":
			return "looks like a manifest, but has no " + path.String(), "Add it, or list the file in .weirignore."
		}
	}
	name, namespace := fields.Text("metadata", "name"), fields.Text("metadata", "namespace")
	switch {
	case !validAPIVersion.MatchString(fields.Text("apiVersion")):
		return fmt.Sprintf("apiVersion %q is not VERSION or GROUP/VERSION", fields.Text("apiVersion")), ""
	case !validKind.MatchString(fields.Text("kind")):
		return fmt.Sprintf("kind %q may hold only letters and digits", fields.Text("kind")), ""
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		return fmt.Sprintf("metadata.name %q may not hold / or %%, or be . or ..", name), ""
	}
	if namespace != "" && !strings.Contains(namespace, "${") {
		if err := object.CheckName(namespace); err != nil {
			return "metadata.namespace " + err.Error(), ""
		}
	}
	return "", ""
}
