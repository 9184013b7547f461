package schema

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	kinds "k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/weir-gitops/weir/internal/object"
)

// Version is a minor version of Kubernetes 1. It serves as a flag.
type Version int

// Newest is the version of the types that weir is built with.
const Newest Version = 37

func (v Version) String() string { return fmt.Sprint("1.", int(v)) }

// Type implements pflag.Value.
func (v *Version) Type() string { return "version" }

var versionText = regexp.MustCompile(`^v?1\.(\d{1,3})(\.\d+.*)?$`)

// Set implements pflag.Value.
func (v *Version) Set(text string) error {
	match := versionText.FindStringSubmatch(text)
	if match == nil {
		return errors.New("it must be a version of Kubernetes, such as 1.34")
	}
	minor, err := strconv.Atoi(match[1])
	*v = Version(minor)
	return err
}

// types has the Go type of each built-in kind.
var types = sync.OnceValue(func() map[kinds.GroupVersionKind]reflect.Type {
	all := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(all))
	utilruntime.Must(apiextensionsv1.AddToScheme(all))
	utilruntime.Must(apiextensionsv1beta1.AddToScheme(all))
	found := map[kinds.GroupVersionKind]reflect.Type{}
	for kind, t := range all.AllKnownTypes() {
		if _, isObject := t.FieldByName("ObjectMeta"); isObject {
			found[kind] = t
		}
	}
	return found
})

// lifecycle has the versions at which a kind came, was deprecated and went. Each is zero if there is none.
type lifecycle struct {
	introduced, deprecated, removed Version
	replacement                     string
}

// untyped are the kinds that weir has no type for: most because they have been removed.
var untyped = map[string]lifecycle{
	"apiregistration.k8s.io/v1 APIService":        {},
	"apiregistration.k8s.io/v1beta1 APIService":   {removed: 22, replacement: "apiregistration.k8s.io/v1"},
	"autoscaling/v2beta1 HorizontalPodAutoscaler": {removed: 25, replacement: "autoscaling/v2"},
	"autoscaling/v2beta2 HorizontalPodAutoscaler": {removed: 26, replacement: "autoscaling/v2"},
	"extensions/v1beta1 PodSecurityPolicy":        {removed: 16},
	"policy/v1beta1 PodSecurityPolicy":            {removed: 25},
}

func lifecycleOf(t reflect.Type) (l lifecycle) {
	value := reflect.New(t).Interface()
	minor := func(_, minor int) Version { return Version(minor) }
	if typed, has := value.(interface{ APILifecycleIntroduced() (int, int) }); has {
		l.introduced = minor(typed.APILifecycleIntroduced())
	}
	if typed, has := value.(interface{ APILifecycleDeprecated() (int, int) }); has {
		l.deprecated = minor(typed.APILifecycleDeprecated())
	}
	if typed, has := value.(interface{ APILifecycleRemoved() (int, int) }); has {
		l.removed = minor(typed.APILifecycleRemoved())
	}
	if typed, has := value.(interface{ APILifecycleReplacement() kinds.GroupVersionKind }); has {
		l.replacement = typed.APILifecycleReplacement().GroupVersion().String()
	}
	return l
}

func (l lifecycle) findings(name string, at Version) []Finding {
	hint := ""
	if l.replacement != "" {
		hint = "Use " + l.replacement + "."
	}
	switch {
	case l.removed > 0 && l.removed <= at:
		return versionFinding(object.Error, fmt.Sprintf("%s was removed in Kubernetes %s", name, l.removed), hint)
	case l.introduced > at:
		return versionFinding(object.Error, fmt.Sprintf("%s is not served before Kubernetes %s", name, l.introduced), "")
	case l.removed > 0 && l.deprecated <= at:
		return versionFinding(object.Warning, fmt.Sprintf("%s is deprecated, and goes in Kubernetes %s", name, l.removed), hint)
	}
	return nil
}

func (s *Set) builtInSchema(kind object.GroupKind, version string) (*node, []Finding) {
	name := kind.APIVersion(version) + " " + kind.Kind
	if t := types()[kinds.GroupVersionKind{Group: kind.Group, Version: version, Kind: kind.Kind}]; t != nil {
		findings := lifecycleOf(t).findings(name, s.version)
		if len(findings) > 0 && findings[0].Severity == object.Error {
			return nil, findings
		}
		return s.builtIn.convert(t), findings
	}
	if l, known := untyped[name]; known {
		return nil, l.findings(name, s.version)
	}
	// An alpha or beta version may be from before or after those that weir knows.
	prerelease := strings.Contains(version, "alpha") || strings.Contains(version, "beta")
	if !kind.BuiltIn() || s.version != Newest && prerelease {
		return nil, nil
	}
	return nil, versionFinding(object.Error, "Kubernetes has no "+name, "Check the apiVersion and the kind.")
}

// Served lists the built-in APIs of a version as Helm's templates see them: "apps/v1", and "apps/v1/Deployment".
// It leaves out the alpha and beta ones that a cluster does not serve by default.
func Served(at Version) []string {
	const betasOffSince = 24
	var served []string
	for name, l := range untyped {
		if l.removed == 0 || l.removed > at {
			apiVersion, kind, _ := strings.Cut(name, " ")
			served = append(served, apiVersion, apiVersion+"/"+kind)
		}
	}
	for kind, t := range types() {
		l := lifecycleOf(t)
		off := strings.Contains(kind.Version, "alpha") || strings.Contains(kind.Version, "beta") && l.introduced >= betasOffSince
		if !off && l.introduced <= at && (l.removed == 0 || l.removed > at) {
			served = append(served, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	slices.Sort(served)
	return slices.Compact(served)
}
