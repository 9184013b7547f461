// Package workload reads from a manifest what images it runs, in which fields, and under what policy.
package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Workload is an object that runs images. It does not change once read.
type Workload struct {
	Containers []Container
	Policy
	// Pulls is what its pods pull images with.
	Pulls Pulls

	// delivery has the annotations for promotion and rollback.
	delivery map[string]string
	problems []object.Problem
	origin   object.Origin
}

// Pulls names the Secrets and the account that hold registry credentials.
type Pulls struct {
	// Namespace is empty for the workload's own.
	Namespace, Account string
	Secrets            []string
}

// Container is one image of a workload.
type Container struct {
	Name string
	// Image is as it is written, and Ref is that parsed.
	Image string
	Ref   image.Ref
	Rule  image.Rule
	// Unreadable says why the image can never be changed, and BadRule why no newer one can be chosen.
	Unreadable, BadRule string

	layout layout
}

// Read returns the containers and the policy of an object, or nil if it is not a workload.
func Read(o *object.Object, spelling Spelling) *Workload {
	if !o.Runs {
		return nil
	}
	return read(o, spelling)
}

// ReadHook gives nil unless the object is a hook that runs images, and is no workload in its own right.
func ReadHook(o *object.Object, spelling Spelling) *Workload {
	if o.Hook == nil || o.Runs {
		return nil
	}
	return read(o, spelling)
}

func read(o *object.Object, spelling Spelling) *Workload {
	fields := o.Fields("")
	fields.EditLeaves(func(path object.Path, value any) any {
		if slices.ContainsFunc(o.SecretPaths, func(secret object.Path) bool { return slices.Equal(secret, path) }) {
			return redact.Mask
		}
		return value
	})
	w := &Workload{origin: o.Origin}
	w.readContainers(fields, spelling)
	if len(w.Containers) == 0 && len(w.problems) == 0 {
		return nil
	}
	w.readPolicy(fields.Map("metadata", "annotations"), spelling)
	w.readDelivery(fields.Map("metadata", "annotations"))
	w.Ignored = w.Ignored || o.Ignore
	return w
}

// Images gives the image of each container in an object's fields, which may be those of the live one.
func Images(fields object.Fields, spelling Spelling) map[string]string {
	w := &Workload{}
	w.readContainers(fields, spelling)
	return w.Images()
}

// Images returns each container's image, by the container's name.
func (w *Workload) Images() map[string]string {
	images := map[string]string{}
	for _, c := range w.Containers {
		images[c.Name] = c.Image
	}
	return images
}

// Container finds one by name, or gives nil.
func (w *Workload) Container(name string) *Container {
	if i := slices.IndexFunc(w.Containers, func(c Container) bool { return c.Name == name }); i >= 0 {
		return &w.Containers[i]
	}
	return nil
}

// Names lists the containers.
func (w *Workload) Names() string {
	var names []string
	for _, c := range w.Containers {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}

// Problems are the warnings about its policy, for an object of this ID.
func (w *Workload) Problems(id string) []object.Problem {
	problems := slices.Clone(w.problems)
	for i := range problems {
		problems[i].ID = id
	}
	return problems
}

func (w *Workload) warn(hint, format string, args ...any) {
	w.problems = append(w.problems, object.Problem{
		Severity: object.Warning, Origin: w.origin, Message: fmt.Sprintf(format, args...), Hint: hint,
	})
}

func (w *Workload) readContainers(fields object.Fields, spelling Spelling) {
	if fields.Text("kind") == object.HelmRelease.Kind {
		w.readValues(fields, spelling)
	} else {
		w.findPods(fields.Map("spec"), object.Path{"spec"})
	}
}

// findPods looks at any depth, since custom kinds keep their templates where they like.
func (w *Workload) findPods(fields object.Fields, path object.Path) {
	for _, key := range slices.Sorted(maps.Keys(fields.Map("metadata", "annotations"))) {
		if strings.HasSuffix(key, "/"+Automated) {
			w.warn("Move it to the workload's own annotations.", "%s does nothing on a pod template", key)
		}
	}
	if len(fields.Maps("containers"))+len(fields.Maps("initContainers")) > 0 {
		w.readPod(fields, path)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		w.findPods(fields.Map(key), under(path, key))
		list, _ := fields[key].([]any)
		for i, item := range list {
			inner, _ := item.(map[string]any)
			w.findPods(inner, under(path, key, strconv.Itoa(i)))
		}
	}
}

func under(path object.Path, steps ...string) object.Path { return slices.Concat(path, steps) }

func (w *Workload) readPod(pod object.Fields, path object.Path) {
	for _, list := range []string{"containers", "initContainers"} {
		for i, container := range pod.Maps(list) {
			if text := container.Text("image"); text != "" {
				w.add(w.freeName(container.Text("name")), layout{
					name: field{path: under(path, list, strconv.Itoa(i), "image"), value: text}, inPod: true,
				})
			}
		}
	}
	for _, secret := range pod.Maps("imagePullSecrets") {
		w.Pulls.Secrets = append(w.Pulls.Secrets, secret.Text("name"))
	}
	for _, key := range []string{"serviceAccount", "serviceAccountName"} {
		if account := pod.Text(key); account != "" {
			w.Pulls.Account = account
		}
	}
}

// freeName names a container that has no name, or has that of one in another template.
func (w *Workload) freeName(name string) string {
	name = cmp.Or(name, "container")
	free := name
	for n := 2; w.Container(free) != nil; n++ {
		free = fmt.Sprint(name, ".", n)
	}
	return free
}

func (w *Workload) add(name string, l layout) {
	c := Container{Name: name, Image: l.image(), layout: l}
	if l.tag.number {
		w.warn("Put it in quotes.", "%s is a number, so weir and Helm read it as %s, whatever zeros it ends in",
			l.tag.path, l.tag.value)
	}
	var err error
	c.Ref, err = image.Parse(c.Image)
	switch {
	case strings.Contains(c.Image, object.Ciphertext):
		c.Image, c.Unreadable = "(encrypted)", "its image is encrypted with SOPS"
	case strings.Contains(c.Image, redact.Mask):
		c.Image, c.Unreadable = redact.Mask, "its image is encrypted, or comes from a secret variable"
	case err != nil:
		c.Unreadable = err.Error()
	}
	w.Containers = append(slices.DeleteFunc(w.Containers, func(old Container) bool { return old.Name == name }), c)
}
