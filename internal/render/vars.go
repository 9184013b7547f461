package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Var is a per-cluster value.
type Var struct {
	Value  string
	Secret bool
	// Unknown is set in a preview if the cluster may have another value.
	Unknown bool
}

// Vars fill ${KEY} in the objects that ask for it.
type Vars struct {
	Values map[string]Var
	// Err is why some could not be read. No default is safe then, so every use fails.
	Err error
	// Unread names, in a preview, the sources of variables that only the cluster has.
	Unread string
}

// Secrets are the values that came from a Secret.
func (v Vars) Secrets() redact.Secrets {
	var secrets redact.Secrets
	for _, value := range v.Values {
		if value.Secret {
			secrets = append(secrets, value.Value)
		}
	}
	return secrets
}

// AddUnread notes a source that a preview cannot read. It may overrule any of the variables so far.
func (v *Vars) AddUnread(source string) {
	v.Unread = strings.TrimPrefix(v.Unread+", "+source, ", ")
	for name, value := range v.Values {
		value.Unknown = true
		v.Values[name] = value
	}
}

func (v Vars) digest() string {
	text := fmt.Append(nil, v.Err, v.Unread)
	for _, name := range slices.Sorted(maps.Keys(v.Values)) {
		value := v.Values[name]
		text = fmt.Appendf(text, "%q%q%t%t", name, value.Value, value.Secret, value.Unknown)
	}
	return object.Digest(text)
}

var (
	placeholder = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	variable    = regexp.MustCompile(`(?s)^\$\{([A-Za-z_][-.\w]*)(?::=([^}]*))?\}$`)
	varName     = regexp.MustCompile(`^[A-Za-z_][-.\w]*$`)
)

// IsVarName reports whether ${name} is a variable.
func IsVarName(name string) bool { return varName.MatchString(name) }

// substitution is the substitution of one manifest. It works on decoded strings, so
// no value can add structure.
type substitution struct {
	placed
	vars Vars

	problems    []object.Problem
	secretPaths []object.Path
	// unknown are the variables that a preview cannot know.
	unknown []string
	// identityUnknown is set if the name or the namespace could not be filled.
	identityUnknown bool
}

// substitute fills in the variables of a manifest that asks for that, in place.
func (b *builder) substitute(m placed) *substitution {
	f := &substitution{placed: m, vars: b.vars}
	if m.fields.Text("metadata", "annotations", object.SubstituteAnnotation) != "true" {
		return f
	}
	b.varsDigest = b.vars.digest()
	b.retry = b.retry || b.vars.Err != nil
	isSecret := m.fields.Text("kind") == object.Secret.Kind
	m.fields.EditLeaves(func(path object.Path, value any) any {
		text, ok := value.(string)
		if !ok {
			return value
		}
		// A generated Secret has its placeholders inside the base64.
		plain, err := base64.StdEncoding.DecodeString(text)
		if isSecret && path[0] == "data" && err == nil && strings.Contains(string(plain), "${") {
			return base64.StdEncoding.EncodeToString([]byte(f.fill(path, string(plain))))
		}
		if !strings.Contains(text, "${") {
			return value
		}
		return f.typed(path, text, f.fill(path, text))
	})
	object.SortProblems(f.problems)
	return f
}

func (f *substitution) fill(path object.Path, text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, "$$") {
			return found[1:]
		}
		match := variable.FindStringSubmatch(found)
		if match == nil {
			f.fail(path, "has a ${ that is neither ${KEY} nor ${KEY:=default}", "Write $${ to keep it as it is.")
			return found
		}
		name, hasDefault := match[1], strings.Contains(found, ":=")
		value, set := f.vars.Values[name]
		if !set && f.vars.Unread != "" {
			value, set = placeholderVar(name, []byte(found)), true
			f.unknown = append(f.unknown, name)
		}
		switch {
		case f.vars.Err != nil:
			f.fail(path, fmt.Sprintf("cannot fill ${%s}: %v", name, f.vars.Err), "")
		case value.Secret && isIdentity(path):
			f.fail(path, fmt.Sprintf("${%s} comes from a Secret, and this field is shown everywhere", name),
				"Take it from a ConfigMap or from --var.")
		case hasDefault && value.Value == "":
			return match[2]
		case !set:
			f.fail(path, fmt.Sprintf("variable %s is not set", name),
				fmt.Sprintf("Give it with --var or --vars-from, or write ${%s:=default}.", name))
		default:
			if value.Secret {
				f.secretPaths = append(f.secretPaths, slices.Clone(path))
			}
			return value.Value
		}
		return "unset"
	})
}

func (f *substitution) fail(path object.Path, message, hint string) {
	f.identityUnknown = f.identityUnknown || isIdentity(path)
	f.problems = append(f.problems, object.Problem{
		Severity: object.Error, Origin: f.at(document.Lookup(f.node, path...)), Message: path.String() + ": " + message,
		Hint: hint,
	})
}

func isIdentity(path object.Path) bool {
	return slices.Contains([]string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}, path.String())
}

// typed makes a number or a boolean of a variable that stands alone and
// unquoted, as in "replicas: ${REPLICAS}", unless the field is always text.
func (f *substitution) typed(path object.Path, original, filled string) any {
	node := document.Lookup(f.node, path...)
	if !variable.MatchString(original) || node == nil || node.Style&^yaml.FlowStyle != 0 || alwaysText(path) {
		return filled
	}
	if n, err := strconv.ParseInt(filled, 10, 64); err == nil && strconv.FormatInt(n, 10) == filled {
		return n
	}
	if filled == "true" || filled == "false" {
		return filled == "true"
	}
	return filled
}

func alwaysText(path object.Path) bool {
	last := len(path) - 1
	if last == 0 || path[0] == "metadata" || path[0] == "data" || path[0] == "stringData" {
		return true
	}
	return slices.Contains([]string{"name", "namespace", "image"}, path[last]) ||
		slices.Contains([]string{"labels", "annotations", "matchLabels", "selector", "nodeSelector", "args", "command"},
			path[last-1]) ||
		last >= 2 && path[last-2] == "env"
}
