package safety

import (
	"regexp"

	"github.com/weir-gitops/weir/internal/object"
)

// Mentions are the kinds and names in files that cannot be rendered. They are all that tells whether an object
// may have moved there. The zero value has none.
type Mentions struct {
	kinds, names map[string]bool
	// unread is set if a file could not be read, and so may mention anything.
	unread bool
}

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

// AddUnread adds a file that could not be read. Every object counts as mentioned from then on.
func (m *Mentions) AddUnread() { m.unread = true }

// Has reports whether both the kind and the name of an object are among them.
func (m *Mentions) Has(id object.ID) bool { return m.unread || m.kinds[id.Kind] && m.names[id.Name] }

// HasKind reports whether a kind is among them.
func (m *Mentions) HasKind(kind object.GroupKind) bool { return m.unread || m.kinds[kind.Kind] }
