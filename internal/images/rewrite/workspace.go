package rewrite

import (
	"bytes"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/object"
)

// workspace holds the files of one try.
type workspace struct {
	base  *git.Draft
	files map[string]*opened
	// emptied are the inline patches that have lost a field.
	emptied []place
}

type opened struct {
	*edit.File
	data []byte
	err  error
}

func newWorkspace(base *git.Draft) *workspace {
	return &workspace{base: base, files: map[string]*opened{}}
}

var errEncrypted = &object.HintedError{
	Err:  errors.New("is encrypted with SOPS, so any edit would break its MAC"),
	Hint: "Keep the image in a file that is not encrypted.",
}

// open reads each file once, and gives the same error again for one that cannot be edited.
func (w *workspace) open(file string) (*edit.File, error) {
	f := w.files[file]
	if f == nil {
		f = &opened{}
		f.File, f.data, f.err = openEditable(w.base, file)
		w.files[file] = f
	}
	return f.File, f.err
}

func openEditable(draft *git.Draft, name string) (*edit.File, []byte, error) {
	if err := draft.Writable(name); err != nil {
		return nil, nil, err
	}
	data, err := draft.Read(name)
	if err != nil {
		return nil, nil, err
	}
	file, err := edit.Open(data)
	if err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(file.Docs, func(d *edit.Doc) bool { return document.Lookup(d.Root(), "sops", "mac") != nil }) {
		return nil, nil, errEncrypted
	}
	return file, data, nil
}

// place is a document of a file, or one that is written in a string there, as an inline patch is.
type place struct {
	file   string
	doc    int
	inline object.Path
	inner  int
}

// change calls work on the document at a place.
func (w *workspace) change(p place, work func(*edit.Doc) error) error {
	file, err := w.open(p.file)
	if err != nil {
		return err
	}
	doc := file.Docs[p.doc]
	if p.inline == nil {
		return work(doc)
	}
	inner, err := edit.Open([]byte(document.Scalar(doc.Root(), p.inline...)))
	if err == nil {
		err = work(inner.Docs[p.inner])
	}
	if err != nil {
		return err
	}
	return doc.Set(p.inline, edit.Text(string(inner.Bytes())))
}

// draft returns the base with the edited files. It first removes the inline patches that no longer change anything.
func (w *workspace) draft() *git.Draft {
	for _, p := range w.emptied {
		doc := w.files[p.file].Docs[p.doc]
		for i, item := range slices.Backward(document.Items(doc.Root(), "patches")) {
			if isBare(document.Scalar(item, "patch")) {
				_ = doc.Remove(at(nil, "patches", i)) // it does no harm where it is
			}
		}
	}
	changed := map[string][]byte{}
	for name, f := range w.files {
		if f.err == nil && !bytes.Equal(f.Bytes(), f.data) {
			changed[name] = f.Bytes()
		}
	}
	return w.base.With(changed)
}

// isBare reports whether a patch only names its object.
func isBare(patch string) bool {
	file, err := edit.Open([]byte(patch))
	if err != nil || len(file.Docs) > 1 {
		return false
	}
	only := func(node *yaml.Node, keys ...string) bool {
		n := 0
		for _, key := range keys {
			if document.Lookup(node, key) != nil {
				n++
			}
		}
		return n > 0 && len(node.Content) == 2*n
	}
	root := file.Docs[0].Root()
	return only(root, "apiVersion", "kind", "metadata") && only(document.Lookup(root, "metadata"), "name", "namespace")
}
