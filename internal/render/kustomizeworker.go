package render

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime/debug"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/openapi/kubernetesapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// kustomizeJob builds one directory. Kustomize has no limits and keeps its schema in globals, so it runs in a worker.
var kustomizeJob = worker.NewJob("kustomize", runKustomize)

func init() { kustomizeJob.ServeIfChosen() }

// WarmUp starts the workers of a command that is about to build many kustomizations.
func WarmUp() { kustomizeJob.Warm(min(worker.Parallelism(), 2)) }

// builtObject is one object of a build.
type builtObject struct {
	Kind, Name string
	JSON       []byte
	// Origin and OriginText are the annotation that says where it came from, which has been taken out of the JSON.
	Origin     *resource.Origin
	OriginText string
	// Node tells which values were quoted. Only an object that asks for variables needs it.
	Node *yaml.Node

	// These are from a postBuild. Unset is the variable that caused the error, if one did.
	Secrets      []string
	SecretPaths  []object.Path
	Error, Unset string
	// UnknownVars are the variables that it uses and a preview cannot know.
	UnknownVars []string
}

type buildRequest struct {
	Dir   string
	After postBuild
}

// runKustomize runs in the worker.
func runKustomize(request buildRequest, ask func(fileQuery) fileAnswer) ([]builtObject, error) {
	log.SetOutput(fatalGuard{os.Stderr})
	defer forgetCustomSchema()
	// The parent points the URLs that it recognises at mounts. For any other, Kustomize would run git with this machine's
	// credentials, or make a request of its own.
	if err := os.Setenv("PATH", ""); err != nil {
		return nil, err
	}
	http.DefaultTransport = parentTransport(ask)
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // The file system is the restriction.
	files := parentFS{FileSystem: filesys.MakeFsInMemory(), ask: ask, places: map[string]fileAnswer{}}
	resources, err := krusty.MakeKustomizer(options).Run(files, request.Dir)
	if err != nil {
		return nil, err
	}
	objects := make([]builtObject, resources.Size())
	for i, r := range resources.Resources() {
		built := builtObject{Kind: r.GetKind(), Name: r.GetName()}
		built.Origin, _ = r.GetOrigin() // Without one, the object is placed at the kustomization.
		built.OriginText = r.GetAnnotations(originAnnotation)[originAnnotation]
		built.JSON, err = withoutOrigin(r)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", built.Kind, built.Name, err)
		}
		request.After.apply(&built, ask)
		if bytes.Contains(built.JSON, []byte(object.SubstituteAnnotation)) {
			built.Node = r.YNode()
		}
		objects[i] = built
	}
	return objects, nil
}

// withoutOrigin gives an object as JSON, less the annotation that weir has asked for. SOPS would take it for a value
// that should have been encrypted.
func withoutOrigin(r *resource.Resource) ([]byte, error) {
	if err := r.PipeE(kyaml.ClearAnnotation(originAnnotation)); err != nil {
		return nil, err
	}
	if err := kyaml.ClearEmptyAnnotations(&r.RNode); err != nil {
		return nil, err
	}
	return r.MarshalJSON()
}

// forgetCustomSchema keeps the next build from inheriting this one's. The built-in schema stays, as it is slow to parse.
func forgetCustomSchema() {
	if openapi.GetSchemaVersion() != kubernetesapi.DefaultOpenAPI {
		openapi.ResetOpenAPI()
	}
}

// fatalGuard turns log.Fatal, which Kustomize calls on some bad input, into a panic.
// The message may quote a secret, and so becomes an error that is masked, and not a line of the log.
type fatalGuard struct{ io.Writer }

func (g fatalGuard) Write(message []byte) (int, error) {
	if bytes.Contains(debug.Stack(), []byte("\nlog.Fatal")) {
		panic(string(message))
	}
	return g.Writer.Write(message)
}

// fileQuery asks the parent about a path.
type fileQuery struct {
	Path string
	// Read asks for the content. Otherwise the question is where the path leads.
	Read bool
	// Decrypt, if set, is content to be decrypted, and Path only its name.
	Decrypt []byte
	// Download makes Path a URL.
	Download bool
}

type fileAnswer struct {
	// Dir and File are where the path leads. A directory has no File.
	Dir, File string
	Data      []byte
	Secrets   []string
	Error     string
}

func (a fileAnswer) err() error {
	if a.Error == "" {
		return nil
	}
	return errors.New(a.Error)
}

// answer serves a query of the worker. It runs in the parent.
func (f *buildFS) answer(query fileQuery) fileAnswer {
	var a fileAnswer
	var err error
	switch {
	case query.Decrypt != nil:
		a.Data, a.Secrets, err = f.decryptBuilt(query.Path, query.Decrypt)
		if err != nil {
			// A key service may be down.
			f.retry, f.decryptHint = true, readProblem("", err).Hint
		}
	case query.Download:
		a.Data, err = f.download(query.Path)
	case query.Read:
		a.Data, err = f.readFile(query.Path)
	default:
		a.Dir, a.File, err = f.realPath(query.Path)
	}
	if err != nil {
		a.Error = err.Error()
	}
	return a
}

// parentTransport has the parent make each request.
type parentTransport func(fileQuery) fileAnswer

func (ask parentTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	a := ask(fileQuery{Path: request.URL.String(), Download: true})
	if a.Error != "" {
		return nil, a.err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(a.Data))}, nil
}

// parentFS is the worker's view of the parent's buildFS.
type parentFS struct {
	// FileSystem is empty, and stands in for the methods that a build never calls.
	filesys.FileSystem
	ask func(fileQuery) fileAnswer
	// places has where each path leads, which Kustomize asks many times.
	places map[string]fileAnswer
}

func (p parentFS) Exists(name string) bool {
	_, _, err := p.CleanedAbs(name)
	return err == nil
}

func (p parentFS) IsDir(name string) bool {
	_, file, err := p.CleanedAbs(name)
	return err == nil && file == ""
}

func (p parentFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	a, known := p.places[name]
	if !known {
		a = p.ask(fileQuery{Path: name})
		p.places[name] = a
	}
	return filesys.ConfirmedDir(a.Dir), a.File, a.err()
}

func (p parentFS) ReadFile(name string) ([]byte, error) {
	a := p.ask(fileQuery{Path: name, Read: true})
	return a.Data, a.err()
}
