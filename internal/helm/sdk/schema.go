package sdk

import (
	"bytes"
	"errors"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	v2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/weir-gitops/weir/internal/object"
)

// dropOpenSchemas takes out each schema of values for which Helm would read a file of this machine, or a URL.
func dropOpenSchemas(c *v2.Chart) (dropped bool) {
	if isOpenSchema(c.Schema) {
		c.Schema, dropped = nil, true
	}
	for _, dependency := range c.Dependencies() {
		dropped = dropOpenSchemas(dependency) || dropped
	}
	return dropped
}

// openSchemas has the verdict on each schema by its digest, since many releases share a chart.
var openSchemas sync.Map

func isOpenSchema(text []byte) bool {
	if len(text) == 0 {
		return false
	}
	verdict, _ := openSchemas.LoadOrStore(object.Digest(text), sync.OnceValue(func() bool {
		const location = "file:///values.schema.json" // It is Helm's.
		var loader refusingLoader
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(&loader)
		// Helm reports a schema that is broken, and loads no more of it than this does.
		parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err == nil && compiler.AddResource(location, parsed) == nil {
			_, _ = compiler.Compile(location)
		}
		return loader.asked
	}))
	return verdict.(func() bool)()
}

type refusingLoader struct{ asked bool }

func (l *refusingLoader) Load(string) (any, error) {
	l.asked = true
	return nil, errors.New("it is outside the chart")
}
