package render

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

var largeFiles sync.Mutex

// oneLargeAtATime has large texts parsed one at a time, to bound the memory that they take.
func oneLargeAtATime(text []byte) (done func()) {
	if len(text) <= document.Large {
		return func() {}
	}
	largeFiles.Lock()
	return largeFiles.Unlock
}

// file renders a plain YAML or JSON file.
func (b *builder) file(ctx context.Context, snap git.Snapshot) {
	label := snap.Label(b.name)
	data, err := snap.Read(b.name)
	if git.IsLFSPointer(data) {
		b.fail(object.Origin{File: label}, git.ErrLFSPointer.Error(),
			git.LFSHint+" If it is no manifest, list it in "+ignoreFile+".")
		return
	}
	if err == nil && b.options.Decrypt != nil {
		data, b.decrypted, err = b.options.Decrypt(ctx, b.name, data)
	}
	if err != nil {
		b.failRead(label, err)
		return
	}
	defer oneLargeAtATime(data)()
	if isRevealed(snap, b.name, b.options.Hidden) {
		b.decrypted = append(b.decrypted, revealedValues(data)...)
	}
	if strings.EqualFold(path.Ext(b.name), ".json") {
		bad := document.JSONFault(data)
		if bad != nil && isCommentedConfig(data) {
			b.skipWhole(label, "JSON with comments, and not a manifest")
			return
		}
		if bad != nil {
			b.failAt(label, bad)
			return
		}
	}
	if isBulkData(data) {
		b.skipWhole(label, notKubernetes)
		return
	}
	b.documents(data, label)
}

// skipWhole lists the whole file as skipped, in place of any of its documents.
func (b *builder) skipWhole(label, reason string) {
	b.skipped = []Skip{{Origin: object.Origin{File: label}, Reason: reason, unit: b.name}}
}

// isBulkData reports whether a file is large and can hold no manifest, without the cost of parsing it.
func isBulkData(data []byte) bool {
	if len(data) <= document.Large {
		return false
	}
	text, bad := document.Decode(data)
	return bad == nil && !bytes.Contains(text, []byte("apiVersion"))
}

// isCommentedConfig tells editor and compiler settings, such as tsconfig.json, from a broken manifest.
func isCommentedConfig(data []byte) bool {
	return !bytes.Contains(data, []byte("apiVersion")) &&
		(bytes.Contains(data, []byte("// ")) || bytes.Contains(data, []byte("/*")))
}

func (b *builder) documents(data []byte, label string) {
	var strays []object.Origin
	for doc, bad := range document.All(data) {
		if bad != nil {
			b.failAt(label, bad)
			continue
		}
		if doc.Root == nil {
			continue
		}
		origin := object.Origin{File: label, Line: doc.Line(doc.Root)}
		switch reason := whyNotManifest(doc.Root, b.options.Plain != nil); reason {
		case "":
			b.manifest(doc, origin)
		case notKubernetes:
			strays = append(strays, origin)
			fallthrough
		default:
			b.skipped = append(b.skipped, Skip{Origin: origin, Reason: reason})
		}
	}
	if len(b.objects) == 0 && len(b.skipped) > 0 {
		b.skipWhole(label, b.skipped[0].Reason)
		return
	}
	for _, origin := range strays {
		b.problems = append(b.problems, object.Problem{
			Severity: object.Warning, Origin: origin,
			Message: "this document stands among manifests but is not one, and is skipped",
			Hint:    "If it belongs to the object above, remove the --- before it.",
		})
	}
}

func (b *builder) failAt(file string, f *document.Fault) {
	b.problems = append(b.problems, f.Problem(file))
}

const notKubernetes = "not a Kubernetes manifest"

// toolGroups are the API groups of programs whose settings look like manifests, and that no cluster serves.
var toolGroups = []string{
	"backstage.io", "eksctl.io", "k3d.io", "kind.x-k8s.io", "kpt.dev", "kubeadm.k8s.io",
	"kustomize.config.k8s.io", "scaffolder.backstage.io", "skaffold",
}

// whyNotManifest gives the reason to skip a document, or "" if it is a manifest or was meant as one.
func whyNotManifest(root *yaml.Node, plain bool) string {
	if root.Kind == yaml.SequenceNode {
		if slices.ContainsFunc(root.Content, func(item *yaml.Node) bool {
			return document.Scalar(item, "apiVersion") != "" && document.Scalar(item, "kind") != ""
		}) {
			return ""
		}
		return notKubernetes
	}
	group, version := object.SplitAPIVersion(document.Scalar(root, "apiVersion"))
	switch {
	case slices.Contains(toolGroups, group) || version == "builtin" ||
		document.Scalar(root, "kind") == "Kustomization" && version == "":
		return "settings of another tool"
	case plain && document.Scalar(root, "kind") == "":
		return notKubernetes
	case !plain && document.Scalar(root, "metadata", "annotations", "config.kubernetes.io/local-config") == "true":
		return "marked config.kubernetes.io/local-config"
	case !looksLikeManifest(root, group, version):
		return notKubernetes
	}
	return ""
}

func looksLikeManifest(root *yaml.Node, group, version string) bool {
	kind, signs := document.Scalar(root, "kind"), 0
	for _, sign := range []bool{
		strings.HasPrefix(version, "v") || group != "",
		kind != strings.ToLower(kind),
		document.Scalar(root, "metadata", "name") != "",
		document.Lookup(root, "spec") != nil || document.Lookup(root, "data") != nil ||
			document.Lookup(root, "stringData") != nil,
	} {
		if sign {
			signs++
		}
	}
	// One sign is enough in a document with nothing else: it was cut short.
	return signs >= 2 || version != "" && document.Lookup(root, "kind") != nil ||
		signs == 1 && len(root.Content) == 2 && document.Lookup(root, "data") == nil
}
