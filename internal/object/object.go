package object

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
)

// Object is one manifest, kept as compact bytes with the few facts that
// planning needs. It does not change once rendered.
type Object struct {
	// ID has the namespace that the manifest gives, which may be none.
	ID      ID
	Version string
	Origin  Origin
	// Unit is the file, kustomization or generated directory that yields the object.
	Unit   string
	JSON   []byte
	Digest string

	Directives
	Facts
	Generation
	// SecretPaths are the fields that were filled from a secret variable, or were encrypted.
	SecretPaths []Path
	// Notes are problems of this object alone. With an error among them it is
	// never applied, but it is still desired, so it is never pruned either.
	Notes []Problem
}

// New makes an object of fields, which must have an apiVersion, a kind and a name. It modifies the fields.
func New(fields Fields, origin Origin) (*Object, error) { return Own.New(fields, origin) }

// New is the package's New, for a manifest of this dialect.
func (dialect Dialect) New(fields Fields, origin Origin) (*Object, error) {
	group, version := SplitAPIVersion(fields.Text("apiVersion"))
	o := &Object{
		ID: ID{
			GroupKind{group, fields.Text("kind")}, fields.Text("metadata", "namespace"), fields.Text("metadata", "name"),
		},
		Version: version,
		Origin:  origin,
	}
	o.normalise(fields, dialect)
	o.readDirectives(fields, dialect)
	o.readFacts(fields)
	if fields.Text("metadata", "generateName") == GeneratedMark {
		delete(fields.Map("metadata"), "generateName")
	}

	// The namespace is part of the ID. Leaving it out of the digest makes a
	// manifest that spells out the default namespace equal to one that does not.
	delete(fields.Map("metadata"), "namespace")
	data, err := json.Marshal(fields)
	if err != nil {
		return nil, fmt.Errorf("cannot be written as JSON: %w", err)
	}
	o.JSON, o.Digest = data, Digest(data)
	return o, nil
}

// Fields decodes a copy of the object that the caller may change, placed in a namespace.
func (o *Object) Fields(namespace string) Fields {
	fields, err := Decode(o.JSON)
	if err != nil {
		panic("object: cannot read back its own JSON: " + err.Error())
	}
	if namespace != "" {
		fields.Set(namespace, "metadata", "namespace")
	}
	return fields
}

// InVersion returns a copy in a later version of the same kind, with a warning that says so.
// Its digest stays that of the manifest in git.
func (o *Object) InVersion(version string) *Object {
	fields := o.Fields("")
	fields["apiVersion"] = o.ID.APIVersion(version)
	later := *o
	later.Version, later.Notes = version, slices.Clip(o.Notes)
	later.JSON, _ = json.Marshal(fields) // It has just been decoded.
	message := fmt.Sprintf("is applied as %s, since the server no longer serves %s", version, o.ID.APIVersion(o.Version))
	later.note(Warning, message, "Change its apiVersion in git, as flux migrate -f does.")
	return &later
}

func (o *Object) note(severity Severity, message, hint string) {
	o.Notes = append(o.Notes, Problem{Severity: severity, Origin: o.Origin, Message: message, Hint: hint})
}

// Digest is a short hash: 128 bits keep a ledger small and still never collide.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}
