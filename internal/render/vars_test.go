package render

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func substituting(spec string) string {
	return "apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: a\n" +
		"  annotations: {weir.dev/substitute: \"true\"}\nspec:\n  field: " + spec
}

var someVars = Vars{Values: map[string]Var{
	"N": {Value: "3"}, "ZIP": {Value: "007"}, "EMPTY": {}, "LOOP": {Value: "${N}"}, "SECRET": {Value: "hunter2", Secret: true},
	"YAML": {Value: "x\nkind: Pod\n---\n[a]: {b: c}"},
}}

func TestVariablesFillValues(t *testing.T) {
	for spec, want := range map[string]any{
		"${N}": int64(3), `"${N}"`: "3", "n-${N}-${N}": "n-3-3", "${ZIP}": "007", "${EMPTY}": "", "${LOOP}": "${N}",
		"${UNSET:=a b}": "a b", "${UNSET:=}": "", "${N:=9}": int64(3),
		"$${N} $N": "${N} $N", "${YAML}": someVars.Values["YAML"].Value,
	} {
		result := renderFile(t, "a.yaml", substituting(spec), someVars)
		yields(t, result, "a@a.yaml:1")
		if got := value(t, result, "spec", "field"); got != want {
			t.Errorf("%s: got %#v, want %#v", spec, got, want)
		}
	}
}

func TestObjectThatDoesNotAskIsLeftAlone(t *testing.T) {
	result := renderFile(t, "a.yaml", configMap("a")+"  script: echo ${N}", someVars)
	if got := value(t, result, "data", "script"); got != "echo ${N}" {
		t.Errorf("got %v", got)
	}
}

func TestVariableThatCannotBeFilledIsAProblem(t *testing.T) {
	reports(t, renderFile(t, "a.yaml", substituting("${UNSET}"), someVars),
		"error a.yaml:7: spec.field: variable UNSET is not set")
	reports(t, renderFile(t, "a.yaml", substituting("${N:-1}"), someVars), "neither ${KEY} nor ${KEY:=default}")
	reports(t, renderFile(t, "a.yaml", substituting("${N:=1}"), Vars{Err: errors.New("no such ConfigMap")}),
		"cannot fill ${N}: no such ConfigMap")

	result := renderFile(t, "a.yaml", strings.Replace(substituting("x"), "name: a", "name: ${SECRET}", 1), someVars)
	has(t, result)
	if text := problems(result); !strings.Contains(text, "comes from a Secret") || strings.Contains(text, "hunter2") {
		t.Errorf("problems:\n%s", text)
	}
}

func TestNewValueRendersOnlyTheUnitsThatUseVariables(t *testing.T) {
	f := newFixture(t)
	f.vars = someVars
	f.render(files{"a.yaml": substituting("${N}"), "b.yaml": configMap("b")})
	f.vars = Vars{Values: map[string]Var{"N": {Value: "4"}}}
	if result := f.render(nil); result.Built != 1 || fmt.Sprint(value(t, result, "spec", "field")) != "4" {
		t.Errorf("built %d units, with the value %v", result.Built, value(t, result, "spec", "field"))
	}
}
