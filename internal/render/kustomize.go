package render

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// kustomizing serialises builds: Kustomize keeps its schema in globals.
var kustomizing sync.Mutex

// kustomize renders a kustomization.
func (b *builder) kustomize(ctx context.Context, snap git.Snapshot, remotes *remotes) {
	files := newBuildFS(ctx, snap, b.name, remotes)
	files.inputs.top = object.Origin{File: snap.Label(b.name)}
	files.hidden = b.options.Hidden
	b.reads, b.listed = files.reads, files.listed
	if b.options.Decrypt != nil {
		files.decrypt = func(name string, data []byte) ([]byte, redact.Secrets, error) {
			return b.options.Decrypt(ctx, name, data)
		}
	}

	kustomizing.Lock()
	defer kustomizing.Unlock()
	err := b.runKustomize(files)
	if files.openAPI {
		openapi.ResetOpenAPI() // or the next build would inherit this one's schema
	}
	b.retry = b.retry || files.retry
	switch {
	case len(files.inputs.problems) > 0:
		b.problems = append(b.problems, files.inputs.problems[0])
	case err != nil:
		b.fail(files.inputs.top, files.explain(err), "")
	}
}

// fatalGuard turns log.Fatal, which Kustomize calls on some bad input, into a panic that can be recovered.
type fatalGuard struct{ io.Writer }

func (g fatalGuard) Write(message []byte) (int, error) {
	if stack := debug.Stack(); bytes.Contains(stack, []byte("\nlog.Fatal")) && bytes.Contains(stack, []byte("runKustomize")) {
		panic(string(message))
	}
	return g.Writer.Write(message)
}

func (b *builder) runKustomize(files *buildFS) (err error) {
	defer log.SetOutput(log.Writer())
	log.SetOutput(fatalGuard{log.Writer()})
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it crashed on this input: %v", cause)
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // the file system is the restriction
	var resources resmap.ResMap
	resources, err = krusty.MakeKustomizer(options).Run(files, files.top)
	if err != nil {
		return err
	}
	for _, r := range resources.Resources() {
		origin := files.origin(r)
		if !files.inputs.keepOrigins {
			if err := r.SetOrigin(nil); err != nil {
				return err
			}
		}
		data, err := r.MarshalJSON()
		if err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		fields, err := object.Decode(data)
		if err != nil {
			return err
		}
		b.decrypted = files.secretsIn(origin.File)
		b.add(placed{fields, r.YNode(), func(*yaml.Node) object.Origin { return origin }})
	}
	return nil
}

// askForOrigins turns on origin annotations, and reports whether the user already had.
func askForOrigins(root *yaml.Node) bool {
	if slices.ContainsFunc(document.Items(root, "buildMetadata"), func(n *yaml.Node) bool { return n.Value == types.OriginAnnotations }) {
		return true
	}
	options := document.Lookup(root, "buildMetadata")
	if options == nil {
		options = &yaml.Node{}
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "buildMetadata"}, options)
	}
	options.Kind, options.Tag = yaml.SequenceNode, ""
	options.Content = append(options.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: types.OriginAnnotations})
	return false
}

// origin is the manifest that a built object began as, or the kustomization that generated it.
func (f *buildFS) origin(r *resource.Resource) object.Origin {
	origin, err := r.GetOrigin()
	switch {
	case err != nil || origin == nil:
		return f.inputs.top
	case origin.Path == "":
		return object.Origin{File: f.label(path.Join(f.top, origin.ConfiguredIn))}
	}
	file := path.Join(f.top, origin.Path)
	if f.inputs.manifests[file] == nil { // Kustomize reads a linked base at its real path, and reports the link's
		if dir, _, err := f.CleanedAbs(path.Dir(file)); err == nil {
			file = path.Join(string(dir), path.Base(file))
		}
	}
	return object.Origin{File: f.label(file), Line: f.inputs.line(file, r.GetKind(), r.GetName())}
}

var (
	mountedPath = regexp.MustCompile(`(/_)+/[^\s'":]*|(\.\./)*\.?\.?/weir-remote/[^\s'":]*`)
	byteDump    = regexp.MustCompile(`\[\d+( \d+){2,}\]`)
	// Kustomize repeats these at every level of bases.
	kustomizeNoise = regexp.MustCompile(`(accumulating (resources|components): )?(accumulation err='accumulating resources from '[^']*': is a directory': )?` +
		`recursed (accumulation of|merging from) path '[^']*': `)
)

// explain makes an error of Kustomize fit to be shown.
func (f *buildFS) explain(err error) string {
	const maxMessage = 600
	message := f.inputs.secrets.From(err.Error())
	message = byteDump.ReplaceAllString(kustomizeNoise.ReplaceAllString(message, ""), "[…]")
	message = mountedPath.ReplaceAllStringFunc(message, func(name string) string {
		return f.label("/" + strings.TrimLeft(name, "./"))
	})
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage/2]+" … "+message[len(message)-maxMessage/2:], "")
	}
	return "kustomize: " + message
}
