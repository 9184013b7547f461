package safety

import (
	"regexp"

	"github.com/weir-gitops/weir/internal/object"
)

// Mentions are the kinds and names in files that cannot be rendered. They are all that tells whether an object
// may have moved there. The zero value has none.
type Mentions struct{ kinds, names map[string]bool }

var mention = regexp.MustCompile(`\b(kind|name|fullnameOverride)["']?[ \t]*:[ \t]*["']?([\w.:-]+)`)

// Scan adds the kinds and names in one file, which need not be valid YAML or JSON.
func (m *Mentions) Scan(text []byte) {
	if m.kinds == nil {
		m.kinds, m.names = map[string]bool{}, map[string]bool{}
	}
	for _, match := range mention.FindAllSubmatch(text, -1) {
		if string(match[1]) == "kind" {
			m.kinds[string(match[2])] = true
		} else {
			m.names[string(match[2])] = true
		}
	}
}

// Has reports whether both the kind and the name of an object are among them.
func (m *Mentions) Has(id object.ID) bool { return m.kinds[id.Kind] && m.names[id.Name] }

// HasKind reports whether a kind is among them.
func (m *Mentions) HasKind(kind object.GroupKind) bool { return m.kinds[kind.Kind] }
