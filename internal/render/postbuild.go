package render

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	kyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

// postBuild is the decryption and substitution that an overlay asks for. They run in the worker, since a substitution
// can grow without limit.
type postBuild struct {
	Decrypt, Substitute, BlankIfUnset bool
	Vars                              map[string]Var
	// MoreVars is set if the cluster may have others.
	MoreVars bool
}

const substituteMark = "kustomize.toolkit.fluxcd.io/substitute"

// apply changes a built object. What goes wrong is left in it, so that the parent can say where.
func (p postBuild) apply(built *builtObject, ask func(fileQuery) fileAnswer) {
	var err error
	if p.Decrypt {
		err = decryptBuilt(built, ask)
	}
	if err == nil && p.Substitute && bytes.ContainsRune(built.JSON, '$') {
		err = p.substitute(built)
	}
	if err != nil {
		built.Error = err.Error()
	}
}

// decryptBuilt decrypts an object that has been through Kustomize, or those values of a Secret that are encrypted files.
func decryptBuilt(built *builtObject, ask func(fileQuery) fileAnswer) error {
	if built.Kind != object.Secret.Kind && !bytes.Contains(built.JSON, []byte(object.Ciphertext)) {
		return nil
	}
	fields, err := object.Decode(built.JSON)
	if err != nil || object.KeepsCiphertext(fields) {
		return err
	}
	decrypt := func(name string, data []byte) ([]byte, error) {
		answer := ask(fileQuery{Path: name, Decrypt: data})
		built.Secrets = append(built.Secrets, answer.Secrets...)
		return answer.Data, answer.err()
	}
	if fields.Get("sops", "mac") != nil {
		built.JSON, err = decrypt("object.json", built.JSON)
		return err
	}
	values := fields.Map("data")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, _ := base64.StdEncoding.DecodeString(values.Text(key)) // One that is malformed is reported later.
		if built.Kind != object.Secret.Kind || !bytes.Contains(value, []byte(object.Ciphertext)) {
			continue
		}
		plain, err := decrypt(key, value)
		if err != nil {
			return fmt.Errorf("data.%s: %w", key, err)
		}
		values[key] = base64.StdEncoding.EncodeToString(plain)
	}
	built.JSON, err = json.Marshal(fields)
	return err
}

// substitute edits the object as YAML text, as Flux does, so a value may be a number, a list or part of a key.
func (p postBuild) substitute(built *builtObject) error {
	fields, err := object.Decode(built.JSON)
	if err != nil {
		return err
	}
	if fields.Text("metadata", "labels", substituteMark) == "disabled" ||
		fields.Text("metadata", "annotations", substituteMark) == "disabled" {
		return nil
	}
	text, err := kyaml.JSONToYAML(built.JSON)
	if err != nil {
		return err
	}
	var last string
	var secret []string
	filled, err := envsubst.Eval(string(text), func(name string) (string, bool) {
		value, set := p.Vars[name]
		if !set && p.MoreVars {
			value, set = placeholderVar(name, text), true
		}
		if value.Unknown && !slices.Contains(built.UnknownVars, name) {
			built.UnknownVars = append(built.UnknownVars, name)
		}
		if value.Secret {
			secret = append(secret, name)
		}
		last = name
		return value.Value, set || p.BlankIfUnset
	})
	if _, set := p.Vars[last]; err != nil && last != "" && !set && !p.MoreVars {
		built.Unset = last
		return fmt.Errorf("variable %s is not set", last)
	} else if err != nil {
		return fmt.Errorf("has a ${ that cannot be read as a variable: %w", err)
	}
	built.SecretPaths = pathsUsing(fields, secret)
	built.JSON, err = kyaml.YAMLToJSON([]byte(filled))
	if err != nil && len(secret)+len(built.Secrets) > 0 {
		return errors.New("is no longer valid YAML once its variables are filled in") // The cause may quote a value.
	} else if err != nil {
		return fmt.Errorf("is no longer valid YAML once its variables are filled in: %w", err)
	}
	return nil
}

// pathsUsing finds the fields that use any of some variables. Their values may be in another case or cut short there,
// so a search for the values would miss them.
func pathsUsing(fields object.Fields, variables []string) (paths []object.Path) {
	if len(variables) == 0 {
		return nil
	}
	uses := variableUse(variables...)
	fields.EditLeaves(func(path object.Path, value any) any {
		if text, isText := value.(string); isText && !isIdentity(path) && uses.MatchString(text) {
			paths = append(paths, slices.Clone(path))
		}
		return value
	})
	return paths
}

// variableUse matches a use of any of some variables, in any form.
func variableUse(names ...string) *regexp.Regexp {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return regexp.MustCompile(`\$\{#?(` + strings.Join(quoted, "|") + `)\b`)
}
