package imageupdate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/object"
)

const markerKey = "$imagepolicy"

// marker is a comment such as {"$imagepolicy": "shop:web:tag"}, with the value that it is on.
type marker struct {
	// setter is the text "namespace:policy", which may have ":name", ":tag" or ":digest" after it.
	setter string
	value  string
	line   int
	// doc is the index of its document in the file, and nth is its index among that document's markers.
	doc, nth int
	object   ObjectIdentifier
	// locked is why the value cannot be changed, if it cannot.
	locked string
}

// fileMarkers is what one file has. A file with a fault has no markers.
type fileMarkers struct {
	markers []marker
	fault   *document.Fault
}

// findMarkers parses a file only if it has the marker's key, since much that is named .yaml is a template.
func findMarkers(data []byte) (found fileMarkers) {
	key := []byte(`"` + markerKey + `"`)
	if text, _ := document.Decode(data); !bytes.Contains(text, key) && !bytes.Contains(data, key) {
		return found
	}

	n, sealed := -1, false
	for doc, fault := range document.All(data) {
		n++
		if fault == nil && doc.Root != nil {
			fault = doc.CheckLimits()
		}
		if fault != nil {
			return fileMarkers{fault: fault}
		}
		if doc.Root != nil {
			found.markers = append(found.markers, markersOf(doc, n)...)
			sealed = sealed || isSealed(doc.Root)
		}
	}
	if sealed {
		for i := range found.markers {
			found.markers[i].locked = "is in a file whose SOPS checksum covers plain values too; " +
				"encrypt it with mac_only_encrypted"
		}
	}
	return found
}

// isSealed reports whether sops would refuse the file after a change to a plain value.
func isSealed(root *yaml.Node) bool {
	return document.Lookup(root, "sops", "mac") != nil && document.Scalar(root, "sops", "mac_only_encrypted") != "true"
}

func markersOf(doc *document.Document, n int) (markers []marker) {
	var id ObjectIdentifier
	id.APIVersion = document.Scalar(doc.Root, "apiVersion")
	id.Kind = document.Scalar(doc.Root, "kind")
	id.Name = document.Scalar(doc.Root, "metadata", "name")
	id.Namespace = document.Scalar(doc.Root, "metadata", "namespace")
	for nth, marked := range markedNodes(doc.Root, false) {
		m := marker{
			setter: marked.setter, value: marked.node.Value, line: doc.Line(marked.node), doc: n, nth: nth, object: id,
		}
		switch {
		case !marked.isValue:
			m.value, m.locked = "", "must follow a single value on its line"
		case strings.HasPrefix(m.value, object.Ciphertext):
			m.locked = "is on a value that SOPS has encrypted"
		}
		markers = append(markers, m)
	}
	return markers
}

type markedNode struct {
	node   *yaml.Node
	setter string
	// isValue is false for a key, an alias, a list and a mapping.
	isValue bool
}

// markedNodes lists them in the order of the text. As in Flux, an item of a list may have its marker on the line above.
func markedNodes(node *yaml.Node, isKey bool) (found []markedNode) {
	isValue := node.Kind == yaml.ScalarNode && !isKey
	comment := node.LineComment
	if comment == "" {
		comment = node.HeadComment
	}
	var fields map[string]string
	if json.Unmarshal([]byte(strings.TrimLeft(comment, "#")), &fields) == nil && fields[markerKey] != "" {
		found = append(found, markedNode{node, fields[markerKey], isValue})
	}
	for i, child := range node.Content {
		found = append(found, markedNodes(child, node.Kind == yaml.MappingNode && i%2 == 0)...)
	}
	return found
}

var errMarkerLost = errors.New("is on a value that cannot be changed without moving the marker; put that on one line")

// setMarked gives a marked value another text, or leaves the file as it was.
func setMarked(file *edit.File, m marker, value string) error {
	doc := file.Docs[m.doc]
	if doc.Root() == nil {
		return errMarkerLost
	}
	before := markedNodes(doc.Root(), false)
	if m.nth >= len(before) || before[m.nth].setter != m.setter {
		return errMarkerLost
	}
	undo := doc.Checkpoint()
	if err := doc.SetScalar(before[m.nth].node, value); err != nil {
		return fmt.Errorf("is on a value that %w", err)
	}
	if after := markedNodes(doc.Root(), false); len(after) != len(before) || after[m.nth].node.Value != value {
		undo()
		return errMarkerLost
	}
	return nil
}
