package object

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// LastApplied is kubectl's copy of a whole manifest, a Secret's values included.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// StripServerFields removes what the server and its controllers write, as an
// exported manifest carries it.
func StripServerFields(fields Fields) {
	delete(fields, "status")
	metadata := fields.Map("metadata")
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "managedFields", "selfLink",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, key)
	}
	annotations := metadata.Map("annotations")
	delete(annotations, LastApplied)
	if kind := fields.Text("kind"); kind == "Deployment" || kind == "DaemonSet" {
		delete(annotations, "deployment.kubernetes.io/revision")
		delete(annotations, "deprecated.daemonset.template.generation")
	}
	dropEmpty(metadata, "annotations")
}

func dropEmpty(parent Fields, key string) {
	if m, isMap := parent[key].(map[string]any); parent[key] == nil || isMap && len(m) == 0 {
		delete(parent, key)
	}
}

func (o *Object) normalise(fields Fields, dialect Dialect) {
	StripServerFields(fields)
	if dialect != Own {
		o.blankNulls(fields)
	}
	metadata := fields.Map("metadata")
	delete(metadata.Map("labels"), OwnerLabel)
	dropEmpty(metadata, "labels")
	o.requireStrings(metadata, "labels", "metadata.labels")
	o.requireStrings(metadata, "annotations", "metadata.annotations")

	switch o.ID.GroupKind {
	case Secret:
		o.normaliseSecret(fields)
	case ClusterRole:
		// A controller fills the rules; sending any, even none, wipes its work.
		if fields["aggregationRule"] != nil {
			delete(fields, "rules")
		}
	}
	hint := "To decrypt it, use --sops, or in a generator, sops -d. Or list the file in .weirignore."
	if dialect != Own {
		hint = "To decrypt it, set spec.decryption in its Kustomization."
	}
	if o.encrypted(fields) && (dialect == Own || !KeepsCiphertext(fields)) {
		o.Notes = nil
		o.note(Error, "is still encrypted with SOPS, and ciphertext is never applied", hint)
	}
}

// blankNulls turns each null in a map of strings, such as labels or data, into "", as Flux does. An empty variable
// leaves such a null, and a pod may need the key.
func (o *Object) blankNulls(fields Fields) {
	hasText := []string{"labels", "annotations", "matchLabels", "nodeSelector", "data", "stringData", "binaryData"}
	fields.EditLeaves(func(path Path, value any) any {
		known := o.ID.BuiltIn() && o.ID.GroupKind != CRD || path[0] == "metadata"
		if value == nil && known && len(path) > 1 && slices.Contains(hasText, path[len(path)-2]) {
			return ""
		}
		return value
	})
}

// KeepsCiphertext reports whether a manifest has Flux's mark against decrypting it.
func KeepsCiphertext(fields Fields) bool {
	return strings.EqualFold(fields.Text("metadata", "annotations", fluxPrefix+"decrypt"), "disabled")
}

// requireStrings reports whether parent[key] is absent or maps to strings only. It drops the nulls, as kubectl does.
// Its notes name keys and never values, which may be secret.
func (o *Object) requireStrings(parent Fields, key, path string) bool {
	values := parent.Map(key)
	if values == nil && parent[key] != nil {
		o.note(Error, path+": expected a mapping of keys to strings", "")
		return false
	}
	ok := true
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch values[name].(type) {
		case string:
		case nil:
			delete(values, name)
		default:
			ok = false
			o.note(Error, fmt.Sprintf("%s.%s: expected a string", path, name), "Put the value in quotes.")
		}
	}
	return ok
}

// normaliseSecret folds stringData into data. The server would do it too, but
// then nobody would own the keys, and one that left git would stay for ever.
func (o *Object) normaliseSecret(fields Fields) {
	dataOK := o.requireStrings(fields, "data", "data")
	if !o.requireStrings(fields, "stringData", "stringData") || !dataOK {
		return
	}
	plain := fields.Map("stringData")
	for key := range plain {
		fields.Set(base64.StdEncoding.EncodeToString([]byte(plain.Text(key))), "data", key)
	}
	delete(fields, "stringData")
	data := fields.Map("data")
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if _, err := base64.StdEncoding.DecodeString(data.Text(key)); err != nil {
			o.note(Error, "data."+key+": the value is not base64", "Encode it, or put it under stringData.")
		}
	}
}

// Ciphertext begins every value that SOPS has encrypted.
const Ciphertext = "ENC[AES256_GCM,"

func (o *Object) encrypted(fields Fields) bool {
	if o.ID.Kind == "SopsSecret" {
		return false // its operator decrypts it in the cluster
	}
	if fields.Get("sops", "mac") != nil {
		return true
	}
	return o.ID.GroupKind == Secret && slices.ContainsFunc(SecretValues(fields), func(value string) bool {
		return strings.Contains(value, Ciphertext)
	})
}
