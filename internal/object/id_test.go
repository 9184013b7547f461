package object

import (
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestPatternPicksOneObject(t *testing.T) {
	web := ID{Deployment, "shop", "web"}
	core, knative := ID{Service, "shop", "web"}, ID{GroupKind{"serving.knative.dev", "Service"}, "shop", "web"}
	role := ID{ClusterRole, "", "system:viewer"}
	ids := []ID{web, {Deployment, "test", "web"}, core, knative, role}
	for text, want := range map[string]ID{
		"shop:deployment/web": web, "shop:Deployment.apps/web": web, "shop:service.core/web": core,
		"service.serving.knative.dev/web":     knative,
		"<cluster>:clusterrole/system:viewer": role, "clusterrole/system:viewer": role, "shop:deploy/web": web,
		"svc.core/web": core,
	} {
		pattern, err := ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := pattern.Pick(ids, "these"); got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"deployment/web":   "could mean",
		"shop:service/web": "shop:service.core/web or shop:service.serving.knative.dev/web",
		"pod/web":          "is not among these",
		"web":              "is not an object ID", ":pod/a": "is not an object ID", "pod/a/b": "is not an object ID",
		"pod./a": "is not an object ID",
	} {
		pattern, err := ParsePattern(text)
		if err == nil {
			_, err = pattern.Pick(ids, "these")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestNamesAddTheGroupOnlyWhereItIsNeeded(t *testing.T) {
	var names Names
	for _, kind := range []GroupKind{Deployment, Service, {"serving.knative.dev", "Service"}} {
		names.Add(kind)
	}
	got := names.Of(ID{Deployment, "a", "b"}) + " " + names.Of(ID{Service, "a", "b"})
	if got != "a:deployment/b a:service.core/b" {
		t.Errorf("got %s", got)
	}
}

// FuzzPattern checks that whatever is accepted names an object whose ID can be typed back.
func FuzzPattern(f *testing.F) {
	for _, seed := range []string{
		"a:pod/b", "<cluster>:clusterrole/a:b", "deployment.apps/web", "a:b:c/d", "/",
		"apps/namespaces/a/Deployment/b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := parseDependency(text); err == nil && (id.Name == "" || id.Kind == "") {
			t.Errorf("%q is the dependency %#v", text, id)
		}
		p, err := ParsePattern(text)
		if err != nil || !validKind.MatchString(p.kind+p.group) {
			return
		}
		id := ID{GroupKind{p.group, p.kind}, p.namespace, p.name}
		for _, spelling := range []string{text, id.String(), id.Qualified()} {
			if again, err := ParsePattern(spelling); err != nil || !again.Matches(id) {
				t.Errorf("%q does not name %#v: %v", spelling, id, err)
			}
		}
	})
}

var validKind = regexp.MustCompile(`^[-.\w]+$`)

func TestOwnerLabelIsValidAndDistinct(t *testing.T) {
	long := strings.Repeat("n", 63)
	seen := map[string]bool{}
	for _, owner := range []Owner{{"a-b", "c"}, {"a", "b-c"}, {long, "a"}, {long, "b"}, {"a", long}} {
		label := owner.Label()
		if problems := validation.IsValidLabelValue(label); len(problems) > 0 || seen[label] {
			t.Errorf("%v has the label %q: %v", owner, label, problems)
		}
		seen[label] = true
	}
}

func TestAKindMayBePluralOrShort(t *testing.T) {
	for word, kind := range map[string]string{
		"Deployment": "Deployment", "deployments": "Deployment", "deploy": "Deployment", "ingresses": "Ingress",
		"networkpolicies": "NetworkPolicy", "gateways": "Gateway", "endpoints": "Endpoints",
	} {
		if !NamesKind(word, kind) || NamesKind(word, "Service") {
			t.Errorf("%s does not name just %s", word, kind)
		}
	}
}
