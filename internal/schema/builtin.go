package schema

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"strconv"
	"strings"

	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	rbac "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// required and enums have the commonest rules that the Go types do not tell.
var (
	required = map[reflect.Type][]string{
		reflect.TypeFor[apps.Deployment]():                         {"spec"},
		reflect.TypeFor[apps.DeploymentSpec]():                     {"selector", "template"},
		reflect.TypeFor[apps.DaemonSetSpec]():                      {"selector", "template"},
		reflect.TypeFor[apps.StatefulSetSpec]():                    {"selector", "template"},
		reflect.TypeFor[autoscaling.HorizontalPodAutoscalerSpec](): {"scaleTargetRef", "maxReplicas"},
		reflect.TypeFor[batch.CronJobSpec]():                       {"schedule", "jobTemplate"},
		reflect.TypeFor[batch.JobSpec]():                           {"template"},
		reflect.TypeFor[core.Container]():                          {"name"},
		reflect.TypeFor[core.ContainerPort]():                      {"containerPort"},
		reflect.TypeFor[core.EnvVar]():                             {"name"},
		reflect.TypeFor[core.PodSpec]():                            {"containers"},
		reflect.TypeFor[core.ServicePort]():                        {"port"},
		reflect.TypeFor[core.Volume]():                             {"name"},
		reflect.TypeFor[core.VolumeMount]():                        {"name", "mountPath"},
		reflect.TypeFor[networking.HTTPIngressPath]():              {"pathType", "backend"},
		reflect.TypeFor[rbac.ClusterRoleBinding]():                 {"roleRef"},
		reflect.TypeFor[rbac.RoleBinding]():                        {"roleRef"},
		reflect.TypeFor[rbac.RoleRef]():                            {"kind", "name"},
		reflect.TypeFor[rbac.Subject]():                            {"kind", "name"},
	}
	enums = map[reflect.Type]string{
		reflect.TypeFor[apps.DeploymentStrategyType]():     "Recreate RollingUpdate",
		reflect.TypeFor[batch.ConcurrencyPolicy]():         "Allow Forbid Replace",
		reflect.TypeFor[core.PersistentVolumeAccessMode](): "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod",
		reflect.TypeFor[core.Protocol]():                   "TCP UDP SCTP",
		reflect.TypeFor[core.PullPolicy]():                 "Always IfNotPresent Never",
		reflect.TypeFor[core.RestartPolicy]():              "Always OnFailure Never",
		reflect.TypeFor[core.ServiceType]():                "ClusterIP NodePort LoadBalancer ExternalName",
		reflect.TypeFor[networking.PathType]():             "Exact Prefix ImplementationSpecific",
	}
)

// expectations describe, for a message, the values of the types that decode their own JSON.
var expectations = map[reflect.Type]string{
	reflect.TypeFor[resource.Quantity]():  "a quantity such as 100m or 2Gi",
	reflect.TypeFor[intstr.IntOrString](): "a whole number or a string",
	reflect.TypeFor[metav1.Time]():        "a time such as 2026-01-01T00:00:00Z",
	reflect.TypeFor[[]byte]():             "base64",
}

// converter makes schemas of Go types. It remembers each, which also ends the recursion of a type that refers to itself.
type converter map[reflect.Type]*node

func (c converter) metadata() *node { return c.convert(reflect.TypeFor[metav1.ObjectMeta]()) }

func (c converter) convert(t reflect.Type) *node {
	if t.Kind() == reflect.Pointer {
		return c.convert(t.Elem())
	}
	if c[t] != nil {
		return c[t]
	}
	n := &node{Required: required[t]}
	c[t] = n
	if expectations[t] != "" || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		n.decodes = func(data []byte) bool { return json.Unmarshal(data, reflect.New(t).Interface()) == nil }
		n.expected = cmp.Or(expectations[t], "a valid "+t.Name())
		return n
	}
	switch t.Kind() {
	case reflect.Struct:
		n.Type, n.Properties = "object", map[string]*node{}
		c.addFields(n, t)
	case reflect.Map:
		n.Type, n.Additional.node = "object", c.convert(t.Elem())
	case reflect.Slice:
		n.Type, n.Items = "array", c.convert(t.Elem())
	case reflect.String:
		n.Type, n.Enum = "string", enumOf(t)
	case reflect.Bool:
		n.Type = "boolean"
	case reflect.Float32, reflect.Float64:
		n.Type = "number"
	case reflect.Int32:
		n.Type, n.Minimum, n.Maximum = "integer", new(float64(math.MinInt32)), new(float64(math.MaxInt32))
	default:
		n.Type = "integer"
	}
	return n
}

func (c converter) addFields(n *node, t reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			maps.Copy(n.Properties, c.convert(field.Type).Properties)
		case name != "" && name != "-":
			n.Properties[name] = c.convert(field.Type)
		}
	}
}

// enumOf allows an empty value too, for which the server has a default.
func enumOf(t reflect.Type) (options []json.RawMessage) {
	if enums[t] == "" {
		return nil
	}
	for option := range strings.SplitSeq(enums[t]+" ", " ") {
		options = append(options, json.RawMessage(strconv.Quote(option)))
	}
	return options
}
