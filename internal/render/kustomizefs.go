package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Where Kustomize sees things. The repo lies deep, so that a path that climbs
// out of it arrives at the snapshot as one, to be refused or allowed there.
const (
	repoMount   = "/_/_/_/_/_/_/_/_/_/_/_/_/_/_/_/_/weir-repo"
	remoteMount = "/weir-remote/"
)

// mount is a snapshot or a download, as Kustomize sees it.
type mount struct {
	root  string
	label string
	snap  git.Snapshot
	data  []byte
	// origin is set for the output of a chart, and is where a kustomization asks for that.
	origin object.Origin
}

// buildFS is all that Kustomize can read in one build: the snapshot, and what
// kustomizations name by URL. It records each read.
type buildFS struct {
	repo   mount
	mounts []mount
	// top is the unit's directory.
	top   string
	fetch func(reference) (mount, string, error)
	// inflate puts the output of a kustomization's helmCharts in their place.
	inflate func(doc *document.Document, dir, label string) error
	// namespaces has, for each directory, that of the nearest kustomization that includes it and has one.
	namespaces map[string]string

	// decrypt is nil if nothing is.
	decrypt func(name string, data []byte) ([]byte, redact.Secrets, error)
	// overlay is nil unless the build has one.
	overlay *Overlay
	// generated is an overlay's top kustomization, if the directory has none.
	generated []byte
	// decryptBuilt decrypts the objects that an overlay's build gives, and decryptHint is the hint for its last error.
	decryptBuilt func(name string, data []byte) ([]byte, redact.Secrets, error)
	decryptHint  string
	// hidden is Options.Hidden.
	hidden string
	// decrypted has the values of each manifest by its label, and under "", those that any object may hold.
	decrypted map[string]redact.Secrets
	// copies is set if a value may go from one object to another, or a link may make Kustomize name the wrong file for one.
	copies bool

	// listed are the repo's files that gave objects, and the directories whose kustomizations were built.
	listed map[string]bool

	reads  *reads
	inputs *inputs
	// retry and overLimit are those of the unit, as far as fetching its files and rendering its charts tell.
	retry, overLimit bool
}

func newBuildFS(ctx context.Context, snap git.Snapshot, dir string, remotes *remotes) *buildFS {
	f := &buildFS{
		repo:       mount{root: repoMount, snap: snap},
		top:        path.Join(repoMount, dir),
		reads:      newReads(),
		namespaces: map[string]string{},
		inputs:     newInputs(),
		decrypted:  map[string]redact.Secrets{},
		listed:     map[string]bool{},
	}
	f.fetch = func(ref reference) (mount, string, error) { return f.mountURL(ctx, remotes, ref) }
	return f
}

// mountURL fetches what a URL stands for. It gives the mount, and the path in it that the URL names.
func (f *buildFS) mountURL(ctx context.Context, remotes *remotes, ref reference) (mount, string, error) {
	address, root := ref.path(), remoteMount+fmt.Sprint(len(f.mounts))
	base, mayBeBase := parseRemoteBase(address)
	mayBeBase = mayBeBase && slices.Contains(baseRoles, ref.role)

	// As in Kustomize, a web address is tried as a file first, whatever it looks like. A component is never a file.
	var notFile error
	if !mayBeBase || isWebAddress(address) && ref.role != "components" {
		data, digest, err := remotes.file(ctx, address)
		if !mayBeBase || err == nil && holdsManifest(data) {
			f.reads.urls[address] = digest
			// The name stays, since a generator makes a key of it.
			return mount{root: root + "/" + path.Base(showURL(address)), label: showURL(address), data: data}, "", err
		}
		notFile = cmp.Or(err, errors.New("what it serves holds no manifest"))
	}
	snap, err := remotes.base(ctx, base)
	if err != nil && notFile != nil {
		return mount{}, "", fmt.Errorf("as a git repo: %w; as a file: %w", err, notFile)
	}
	if err != nil {
		return mount{}, "", err
	}
	f.reads.bases[base] = snap.Commit()
	return mount{root: root, label: showURL(base.repo) + "//", snap: snap}, base.dir, nil
}

var errNoRemoteBases = rewordedError{"is not in the source, and --no-remote-bases is set", errPermanent}

func (f *buildFS) noRemoteBases() bool { return f.overlay != nil && f.overlay.NoRemoteBases }

// download gets a file that something other than a kustomization names, such as the settings of a transformer.
func (f *buildFS) download(address string) ([]byte, error) {
	var m mount
	var err error = errNoRemoteBases
	if !f.noRemoteBases() {
		m, _, err = f.fetch(reference{node: &yaml.Node{Value: address}})
	}
	if err != nil {
		f.retry = f.retry || !isPermanent(err)
		f.inputs.problems = append(f.inputs.problems, readProblem(showURL(address), err))
	}
	return m.data, err
}

// baseRoles are the fields of a kustomization that may name a directory.
var baseRoles = []string{"resources", "bases", "components", "generators", "transformers", "validators"}

// locate finds the mount that holds a path, and the path within it.
func (f *buildFS) locate(name string) (mount, string) {
	name = path.Clean(filepath.ToSlash(name))
	for _, m := range f.mounts {
		if within(name, m.root) {
			return m, relative(m.root, name)
		}
	}
	if !strings.HasPrefix(name, "/_/") {
		return mount{}, name
	}
	return f.repo, relative(repoMount, name)
}

func relative(from, to string) string {
	rel, _ := filepath.Rel(from, to) // both are absolute
	return filepath.ToSlash(rel)
}

// label gives a path as a person should see it.
func (f *buildFS) label(name string) string {
	m, rel := f.locate(name)
	if m.snap == nil {
		return strings.TrimSuffix(m.label+rel, ".")
	}
	return m.label + m.snap.Label(rel)
}

func (f *buildFS) resolve(name string) (m mount, actual string, entry git.Entry, err error) {
	m, rel := f.locate(name)
	switch {
	case m.root == "":
		return m, "", entry, git.ErrOutside
	case m.snap == nil:
		return m, ".", git.Entry{Type: git.File}, nil
	}
	actual, entry, err = git.Resolve(m.snap, rel)
	if m.root == repoMount {
		f.reads.paths[rel] = stamp(actual, entry, err)
	}
	f.copies = f.copies || err == nil && entry.Type == git.Dir && path.Clean(actual) != path.Clean(rel)
	f.retry = f.retry || err != nil && !isPermanent(err)
	return m, actual, entry, err
}

// realPath follows the links in a path. It gives no file for a directory.
func (f *buildFS) realPath(name string) (dir, file string, err error) {
	m, actual, entry, err := f.resolve(name)
	if err != nil {
		return "", "", err
	}
	full := path.Join(m.root, actual)
	if entry.Type == git.Dir {
		return full, "", nil
	}
	return path.Dir(full), path.Base(full), nil
}

func (f *buildFS) readFile(name string) ([]byte, error) {
	name = filepath.ToSlash(name)
	if f.generated != nil && name == path.Join(f.top, kustomizationFiles[0]) {
		return f.readKustomization(name, f.generated)
	}
	m, actual, entry, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	if entry.Type == git.Dir {
		return nil, errors.New("is a directory")
	}
	data := m.data
	if m.snap != nil {
		data, err = m.snap.Read(actual)
	}
	if git.IsLFSPointer(data) {
		err = git.ErrLFSPointer
	}
	if err == nil {
		data, err = f.reveal(name, data, isRevealed(m.snap, actual, f.hidden))
	}
	if err != nil {
		f.retry = f.retry || !isPermanent(err)
		f.inputs.problems = append(f.inputs.problems, readProblem(f.label(name), err))
		return nil, err
	}
	if slices.Contains(kustomizationFiles, path.Base(name)) && f.inputs.roles[name] == "" {
		f.copies = f.copies || copyingFields.Match(data)
		return f.readKustomization(name, data)
	}
	return f.inputs.read(name, f.label(name), data)
}

// readKustomization points a kustomization's URLs at mounts, so that Kustomize
// runs no git of its own, and has it say where each object came from.
func (f *buildFS) readKustomization(name string, data []byte) ([]byte, error) {
	label, dir := f.label(name), path.Dir(name)
	doc, bad := document.First(data)
	if bad == nil {
		bad = doc.CheckLimits()
	}
	if bad != nil {
		return nil, f.inputs.refuse(label, bad)
	}
	overlaid := f.overlay != nil && dir == f.top
	if doc.Root == nil && overlaid {
		doc.Root = &yaml.Node{Kind: yaml.MappingNode}
	}
	if doc.Root == nil || doc.Root.Kind != yaml.MappingNode {
		return data, nil
	}
	if overlaid {
		f.dropUnknownFields(doc, label)
	}
	faults := slices.Concat(doc.CheckKeys(doc.Root), checkKustomization(doc), checkInlineYAML(doc))
	if len(faults) > 0 {
		return nil, f.inputs.refuse(label, faults[0])
	}
	f.inputs.noteSecrets(doc.Root)
	f.namespaces[dir] = cmp.Or(document.Scalar(doc.Root, "namespace"), f.namespaces[dir])
	if overlaid {
		f.namespaces[dir] = cmp.Or(f.overlay.Namespace, f.namespaces[dir])
	}
	for _, ref := range references(doc.Root) {
		if err := f.follow(dir, ref); err != nil {
			p := readProblem(label, err)
			p.Line, p.Message = doc.Line(ref.node), fmt.Sprintf("%s: %s: %s", ref.role, showURL(ref.path()), p.Message)
			f.inputs.problems = append(f.inputs.problems, p)
			return nil, err
		}
	}
	if err := f.inflate(doc, dir, label); err != nil {
		return nil, err
	}
	if dir == f.top && f.generated == nil {
		f.inputs.top = object.Origin{File: label}
	}
	if overlaid {
		return f.overlayTop(doc, label)
	}
	if dir == f.top {
		f.inputs.keepOrigins = askForOrigins(doc.Root)
	}
	return yaml.Marshal(doc.Root)
}

// follow checks that a reference leads somewhere, and mounts it if it is a URL.
func (f *buildFS) follow(dir string, ref reference) error {
	name := path.Join(dir, ref.path())
	if path.IsAbs(ref.path()) {
		return git.ErrOutside
	}
	if isRemote(ref.path()) && f.noRemoteBases() {
		return errNoRemoteBases
	}
	if isRemote(ref.path()) {
		m, sub, err := f.fetch(ref)
		if err != nil {
			f.retry = true
			return err
		}
		f.mounts = append(f.mounts, m)
		name = path.Join(m.root, sub)
	}
	m, actual, entry, err := f.resolve(name)
	if m.root == repoMount && slices.Contains([]string{"resources", "bases", "components"}, ref.role) {
		f.listed[actual] = true
	}
	if errors.Is(err, fs.ErrNotExist) && strings.Contains(ref.path(), ": ") {
		return nil // one line of inline YAML
	}
	if err == nil && isRemote(ref.path()) {
		ref.node.Value = ref.key + relative(dir, name)
	}
	if entry.Type != git.Dir {
		f.inputs.roles[name] = ref.role
	} else {
		f.namespaces[path.Join(m.root, actual)] = f.namespaces[dir]
	}
	return err
}
