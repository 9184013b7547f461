package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir-gitops/weir/internal/object"
)

// node is the part of a structural schema that is checked. Formats and CEL rules are left to the server.
type node struct {
	Type       string           `json:"type"`
	Properties map[string]*node `json:"properties"`
	Additional additional       `json:"additionalProperties"`
	Items      *node            `json:"items"`
	Required   []string         `json:"required"`
	Default    json.RawMessage  `json:"default"`
	Nullable   bool             `json:"nullable"`

	Enum             []json.RawMessage `json:"enum"`
	Pattern          string            `json:"pattern"`
	Minimum          *float64          `json:"minimum"`
	Maximum          *float64          `json:"maximum"`
	ExclusiveMinimum bool              `json:"exclusiveMinimum"`
	ExclusiveMaximum bool              `json:"exclusiveMaximum"`
	MinLength        int               `json:"minLength"`
	MaxLength        *int              `json:"maxLength"`
	MinItems         int               `json:"minItems"`
	MaxItems         *int              `json:"maxItems"`

	KeepsUnknown bool `json:"x-kubernetes-preserve-unknown-fields"`
	IntOrString  bool `json:"x-kubernetes-int-or-string"`
	Embedded     bool `json:"x-kubernetes-embedded-resource"`

	// decodes is set for a built-in type that decodes its own JSON. expected then describes its valid values.
	decodes  func([]byte) bool
	expected string
}

// additional is a schema, or a boolean that allows anything or nothing.
type additional struct{ node *node }

func (a *additional) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		a.node = &node{KeepsUnknown: true, Nullable: true}
		return nil
	case "false":
		return nil
	}
	return json.Unmarshal(data, &a.node)
}

// validation gathers the findings of one object.
type validation struct {
	findings []Finding
	metadata *node
}

func (v *validation) fail(field object.Path, hint, format string, args ...any) *Finding {
	message := strings.TrimPrefix(field.String()+": "+fmt.Sprintf(format, args...), ": ")
	v.findings = append(v.findings, Finding{Severity: object.Error, Field: slices.Clone(field), Message: message, Hint: hint})
	return &v.findings[len(v.findings)-1]
}

func (v *validation) check(n *node, value any, field object.Path) {
	text, isText := value.(string)
	if n == nil || value == nil || isText && object.HasPlaceholder(text) {
		return // The server drops a null, and what a placeholder stands for may be of any type.
	}
	if expected := n.mismatch(value); expected != "" {
		hint := ""
		if expected == "a string" && typeOf(value) != "object" && typeOf(value) != "array" {
			hint = "Put the value in quotes."
		}
		v.fail(field, hint, "expected %s, got %s", expected, described[typeOf(value)])
		return
	}
	if n.decodes != nil {
		return
	}
	v.checkEnum(n, value, field)
	switch value := value.(type) {
	case map[string]any:
		v.checkMapping(n, value, field)
	case []any:
		v.checkCount(len(value), n.MinItems, n.MaxItems, "items", field)
		for i, item := range value {
			v.check(n.Items, item, append(field, strconv.Itoa(i)))
		}
	case string:
		v.checkText(n, value, field)
	case int64:
		v.checkNumber(n, float64(value), field)
	case float64:
		v.checkNumber(n, value, field)
	}
}

var described = map[string]string{
	"object": "a mapping", "array": "a list", "string": "a string", "boolean": "a boolean",
	"integer": "a whole number", "number": "a number",
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case float64:
		if value != math.Trunc(value) {
			return "number"
		}
	}
	return "integer"
}

// mismatch says what is expected in the place of a value, or gives "" if its type is right.
func (n *node) mismatch(value any) string {
	got := typeOf(value)
	switch {
	case n.decodes != nil:
		if data, err := json.Marshal(value); err != nil || !n.decodes(data) {
			return n.expected
		}
	case n.IntOrString:
		if got != "integer" && got != "string" {
			return "a whole number or a string"
		}
	case n.Type != got && (n.Type != "number" || got != "integer"):
		return described[n.Type]
	}
	return ""
}

func (v *validation) checkMapping(n *node, mapping map[string]any, field object.Path) {
	isResource := len(field) == 0 || n.Embedded
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		at := append(slices.Clip(field), key)
		member, known := n.Properties[key]
		switch {
		case isResource && key == "metadata":
			v.check(v.metadata, mapping[key], at)
		case known:
			v.check(member, mapping[key], at)
		case isResource && (key == "apiVersion" || key == "kind"):
		case n.Additional.node != nil:
			v.check(n.Additional.node, mapping[key], at)
		case !n.KeepsUnknown:
			v.fail(at, suggest(key, n.Properties), "unknown field").Unknown = true
		}
	}
	for _, key := range n.Required {
		member := n.Properties[key]
		_, given := mapping[key]
		filled := member != nil && (member.Default != nil || given && member.Nullable)
		if mapping[key] == nil && !filled && key != "status" {
			v.fail(append(field, key), "", "is required").Missing = true
		}
	}
}

// suggest names a field that differs from a key only in case, or in its last letter.
func suggest(key string, properties map[string]*node) string {
	stem := func(name string) string { return strings.ToLower(name[:max(len(name)-1, 0)]) }
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if stem(name) == stem(key) || stem(name) == strings.ToLower(key) || strings.ToLower(name) == stem(key) {
			return "Did you mean " + name + "?"
		}
	}
	return ""
}

func (v *validation) checkEnum(n *node, value any, field object.Path) {
	if len(n.Enum) == 0 {
		return
	}
	data, _ := json.Marshal(value) // It was read from JSON.
	var allowed []string
	for _, option := range n.Enum {
		if bytes.Equal(option, data) {
			return
		}
		if string(option) != `""` {
			allowed = append(allowed, string(option))
		}
	}
	v.fail(field, "", "must be one of %s", strings.Join(allowed, ", "))
}

func (v *validation) checkText(n *node, text string, field object.Path) {
	v.checkCount(utf8.RuneCountInString(text), n.MinLength, n.MaxLength, "characters", field)
	if n.Pattern == "" {
		return
	}
	if matches, err := regexp.MatchString(n.Pattern, text); err == nil && !matches {
		v.fail(field, "", "must match %s", n.Pattern)
	}
}

func (v *validation) checkCount(count, least int, most *int, noun string, field object.Path) {
	if count < least {
		v.fail(field, "", "has too few %s: the least is %d", noun, least)
	} else if most != nil && count > *most {
		v.fail(field, "", "has too many %s: the most is %d", noun, *most)
	}
}

func (v *validation) checkNumber(n *node, number float64, field object.Path) {
	switch {
	case n.Minimum != nil && n.ExclusiveMinimum && number <= *n.Minimum:
		v.fail(field, "", "must be over %.15g", *n.Minimum)
	case n.Minimum != nil && number < *n.Minimum:
		v.fail(field, "", "must be at least %.15g", *n.Minimum)
	case n.Maximum != nil && n.ExclusiveMaximum && number >= *n.Maximum:
		v.fail(field, "", "must be under %.15g", *n.Maximum)
	case n.Maximum != nil && number > *n.Maximum:
		v.fail(field, "", "must be at most %.15g", *n.Maximum)
	}
}
