// Package install writes the manifests that run weir in a cluster, and takes an install out again.
// deploy/ is made from the same template.
package install

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/weir-gitops/weir/internal/object"
)

const (
	// PodNameVariable tells a daemon its pod's name, by which commands find it.
	PodNameVariable = "WEIR_POD_NAME"
	// PodIPVariable tells it the address at which other pods reach it.
	PodIPVariable = "WEIR_POD_IP"
	// Directory is where the files of the Secret are mounted.
	Directory = "/etc/weir"
	// TLSPort is where the API is served over TLS.
	TLSPort = 3443
	// AgeKeyFile is a flag of weir install, and the name of its file.
	AgeKeyFile = "sops-age-key-file"
	// GPGKeyFile is how the names of the files of GPG keys begin.
	GPGKeyFile = "git-gpg-key-import"

	// tlsDirectory is where the TLS Secret is mounted, whole, so that the kubelet keeps its files current.
	tlsDirectory = "/etc/weir-tls"
	// label is on each object of an install. Its value is the source's owner label.
	label = "weir.dev/install"
	// user is in the image's passwd file, without which ssh does not start.
	user = 65532
)

//go:embed manifests.yaml.tmpl
var manifests string

// Options describe one install.
type Options struct {
	Owner       object.Owner
	Image       string
	Replicas    uint
	PullSecrets []string
	// TLSSecret, if set, has the API's certificate. It is not a part of the install.
	TLSSecret string
	// Namespaced confines it by RBAC to its own namespace and to Allowed.
	Namespaced bool
	Allowed    []string
	// Args are those of weir run. Files go in a Secret, each under its name in Directory.
	Args                   []string
	Files                  map[string][]byte
	Env                    map[string]string
	Webhooks, Helm, FluxV2 bool
}

// Name is that of the Deployment, the Service, the account and the Secret.
func (o Options) Name() string {
	if o.Owner.Name == "default" {
		return "weir"
	}
	return "weir-" + o.Owner.Name
}

// sharedName is for objects outside the install's namespace, where another install's may be.
func (o Options) sharedName() string { return "weir." + o.Owner.Namespace + "." + o.Owner.Name }

func (o Options) arguments() []string {
	all := []string{"run", "--name=" + o.Owner.Name, "--cache-dir=/tmp/cache"}
	if o.Namespaced {
		all = append(all, "--api-auth=local", "--k8s-default-namespace="+o.Owner.Namespace,
			"--k8s-allow-namespace="+o.Owner.Namespace)
	}
	if o.TLSSecret != "" {
		all = append(all, "--tls-cert-file="+tlsDirectory+"/tls.crt", "--tls-key-file="+tlsDirectory+"/tls.key")
	}
	for _, arg := range o.Args {
		all = append(all, strings.ReplaceAll(arg, "$", "$$")) // the kubelet would expand $(NAME)
	}
	return all
}

// Path is where the daemon finds one of the files.
func Path(file string) string { return path.Join(Directory, file) }

type role struct{ Name, Verbs string }

// values are what the template has besides the options.
type values struct {
	Options
	SharedName                                string
	OwnNamespace                              bool
	Namespaces, Arguments                     []string
	Roles                                     []role
	User, TLSPort                             int
	TLSDirectory                              string
	Directory, PodNameVariable, PodIPVariable string
}

// Manifests gives YAML that kubectl can apply in order.
func (o Options) Manifests() ([]byte, error) {
	v := values{
		Options: o, SharedName: o.sharedName(), User: user, Directory: Directory, PodNameVariable: PodNameVariable,
		PodIPVariable: PodIPVariable, TLSPort: TLSPort, TLSDirectory: tlsDirectory,
		// Enforcing a Pod Security level in a namespace that has others' pods could stop them.
		OwnNamespace: o.Owner.Namespace == object.InstallNamespace,
		Roles:        []role{{"viewer", "get"}, {"operator", "get, update"}, {"approver", "get, approve"}},
		Namespaces:   sortedSet(append([]string{o.Owner.Namespace}, o.Allowed...)...),
		Arguments:    o.arguments(),
	}
	parsed, err := template.New("").Funcs(template.FuncMap{
		"quote": quote, "base64": base64.StdEncoding.EncodeToString,
	}).Parse(manifests)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, v)
	return out.Bytes(), err
}

// GPGKeys is a digest of the only files that the daemon does not read again, so that a change to them makes a new pod.
func (o Options) GPGKeys() (digest string) {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(o.Files)) {
		if strings.HasPrefix(name, GPGKeyFile) {
			sum.Write(o.Files[name])
			digest = hex.EncodeToString(sum.Sum(nil)[:8])
		}
	}
	return digest
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
