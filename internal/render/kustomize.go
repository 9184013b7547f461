package render

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/redact"
)

const (
	// buildTimeout leaves out the time that a build waits for its files.
	buildTimeout = 5 * time.Minute
	// originAnnotation is where Kustomize says which file an object came from.
	originAnnotation = "config.kubernetes.io/origin"
)

// kustomize renders a kustomization.
func (b *builder) kustomize(ctx context.Context, snap git.Snapshot, remotes *remotes) {
	files := newBuildFS(ctx, snap, b.name, remotes)
	files.inputs.top = object.Origin{File: snap.Label(b.name)}
	files.hidden = b.options.Hidden
	files.inflate = (&inflater{files: files, charts: b.options.Charts, since: remotes.since()}).bind(ctx)
	b.reads, b.listed = files.reads, files.listed
	if b.options.Decrypt != nil {
		files.decrypt = func(name string, data []byte) ([]byte, redact.Secrets, error) {
			if b.options.Preview.keepsCiphertext(files.inputs.roles[name]) {
				return data, nil, nil
			}
			return b.options.Decrypt(ctx, name, data)
		}
	}

	request := buildRequest{Dir: files.top}
	if b.overlay != nil {
		var err error
		request.After, err = b.prepareOverlay(ctx, files)
		if err != nil {
			b.failRead(snap.Label(b.name), err)
			return
		}
	}
	objects, err := kustomizeJob.Run(ctx, buildTimeout, request, files.answer)
	b.problems = append(b.problems, files.inputs.warnings...)
	_, badInput := errors.AsType[worker.JobError](err)
	_, overLimit := errors.AsType[worker.LimitError](err)
	b.overLimit = overLimit || files.overLimit
	b.retry = files.retry || err != nil && !badInput && !b.overLimit
	switch {
	case len(files.inputs.problems) > 0:
		b.problems = append(b.problems, files.inputs.problems[0])
	case err != nil:
		b.fail(files.inputs.top, files.explain(err), "")
	}
	for _, built := range objects {
		b.addBuilt(files, built)
	}
}

// addBuilt adds an object that Kustomize has built.
func (b *builder) addBuilt(files *buildFS, built builtObject) {
	origin := files.origin(built)
	if built.Error != "" {
		b.failPostBuild(files, built, origin)
		return
	}
	defer oneLargeAtATime(built.JSON)()
	fields, err := object.Decode(built.JSON)
	if err != nil {
		b.fail(origin, err.Error(), "")
		return
	}
	if files.inputs.keepOrigins && built.Origin != nil {
		fields.Set(built.OriginText, "metadata", "annotations", originAnnotation)
	}
	if b.overlay != nil {
		b.addOverlaid(files, built, fields, origin)
		return
	}
	b.decrypted = files.secretsIn(origin.File)
	b.add(placed{fields, built.Node, func(*yaml.Node) object.Origin { return origin }})
}

// askForOrigins turns on origin annotations, and reports whether the user already had.
func askForOrigins(root *yaml.Node) bool {
	if slices.ContainsFunc(document.Items(root, "buildMetadata"), func(n *yaml.Node) bool {
		return n.Value == types.OriginAnnotations
	}) {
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
func (f *buildFS) origin(built builtObject) object.Origin {
	origin := built.Origin
	switch {
	case origin == nil:
		return f.inputs.top
	case origin.Path == "":
		return object.Origin{File: f.label(path.Join(f.top, origin.ConfiguredIn))}
	}
	file := path.Join(f.top, origin.Path)
	if m, _ := f.locate(file); m.origin.File != "" {
		return m.origin
	}
	if f.inputs.manifests[file] == nil { // Kustomize reads a linked base at its real path, and reports the link's
		if dir, _, err := f.realPath(path.Dir(file)); err == nil {
			file = path.Join(dir, path.Base(file))
		}
	}
	return object.Origin{File: f.label(file), Line: f.inputs.line(file, built.Kind, built.Name)}
}

var (
	mountedPath = regexp.MustCompile(`(/_)+/[^\s'":]*|(\.\./)*\.?\.?/weir-remote/[^\s'":]*`)
	byteDump    = regexp.MustCompile(`\[\d+( \d+){2,}\]`)
	// Kustomize repeats these at every level of bases.
	kustomizeNoise = regexp.MustCompile(`(accumulating (resources|components): )?` +
		`(accumulation err='accumulating resources from '[^']*': is a directory': )?` +
		`recursed (accumulation of|merging from) path '[^']*': `)
)

// explain makes an error of Kustomize fit to be shown.
func (f *buildFS) explain(err error) string {
	const maxMessage = 600
	message := f.inputs.secrets.Redact(err.Error())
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
