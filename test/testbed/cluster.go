// Package testbed runs what weir works against, for real and on loopback: a
// Kubernetes control plane, git servers, and a proxy that can go wrong.
package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	rbac "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// weirUser is a service account and not in system:masters, which is exempt from the server's fairness queues.
const weirUser = "system:serviceaccount:weir-system:weir"

// Cluster is etcd and an API server. It has no node.
type Cluster struct {
	Dir, Tools string
	// Admin is the test's own access, and Weir is weir's. Both may do anything.
	Admin, Weir Access
	Client      *kubernetes.Clientset
	Dynamic     *dynamic.DynamicClient

	etcdAddress, address string
	apiServer            *Process
	others               []*Process
}

// Access is a way to reach an API server.
type Access struct {
	Server    string
	CA        []byte
	Token     string
	Namespace string
}

// Config is for client-go, with no rate limit.
func (a Access) Config() *rest.Config {
	return &rest.Config{
		Host: a.Server, BearerToken: a.Token, TLSClientConfig: rest.TLSClientConfig{CAData: a.CA},
		QPS: -1, DisableCompression: true, WarningHandler: rest.NoWarnings{},
	}
}

// WriteKubeconfig puts a kubeconfig in place all at once.
func (a Access) WriteKubeconfig(path string) error {
	err := clientcmd.WriteToFile(clientapi.Config{
		Clusters:  map[string]*clientapi.Cluster{"testbed": {Server: a.Server, CertificateAuthorityData: a.CA}},
		AuthInfos: map[string]*clientapi.AuthInfo{"testbed": {Token: a.Token}},
		Contexts: map[string]*clientapi.Context{"testbed": {
			Cluster: "testbed", AuthInfo: "testbed", Namespace: a.Namespace,
		}},
		CurrentContext: "testbed",
	}, path+".new")
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// StartCluster starts a control plane that keeps its files in dir.
func StartCluster(ctx context.Context, dir string) (*Cluster, error) {
	c := &Cluster{Dir: dir}
	for _, step := range []func(context.Context) error{c.prepare, c.startEtcd, c.StartAPIServer, c.authorise} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// Kubeconfig is the path of the admin's kubeconfig.
func (c *Cluster) Kubeconfig() string { return c.path("admin.kubeconfig") }

func (c *Cluster) prepare(context.Context) (err error) {
	c.Tools, err = Tools()
	if err != nil {
		return err
	}
	c.address, err = FreeAddress()
	if err != nil {
		return err
	}
	certificate, key, errCert := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	accountKey, errKey := keyutil.MakeEllipticPrivateKeyPEM()
	c.Admin = Access{Server: "https://" + c.address, CA: certificate, Token: rand.Text()}
	c.Weir = Access{Server: c.Admin.Server, CA: certificate, Token: rand.Text()}
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,%s,weir,system:serviceaccounts\n", c.Admin.Token,
		c.Weir.Token, weirUser)
	err = errors.Join(errCert, errKey, os.MkdirAll(c.Dir, 0o700), c.Admin.WriteKubeconfig(c.Kubeconfig()))
	for name, data := range map[string][]byte{
		"server.crt":   certificate,
		"server.key":   key,
		"accounts.key": accountKey,
		"tokens.csv":   []byte(tokens),
	} {
		err = cmp.Or(err, os.WriteFile(c.path(name), data, 0o600))
	}
	if err != nil {
		return err
	}
	c.Client, err = kubernetes.NewForConfig(c.Admin.Config())
	if err == nil {
		c.Dynamic, err = dynamic.NewForConfig(c.Admin.Config())
	}
	return err
}

func (c *Cluster) start(program string, args ...string) (*Process, error) {
	return Start(exec.Command(filepath.Join(c.Tools, program), args...), c.path(program+".log"))
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	address, errClient := FreeAddress()
	peer, errPeer := FreeAddress()
	if err := cmp.Or(errClient, errPeer); err != nil {
		return err
	}
	c.etcdAddress = "http://" + address
	etcd, err := c.start("etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls="+c.etcdAddress, "--advertise-client-urls="+c.etcdAddress, "--listen-peer-urls=http://"+peer,
		"--initial-advertise-peer-urls=http://"+peer, "--initial-cluster=default=http://"+peer)
	if err != nil {
		return err
	}
	c.others = append(c.others, etcd)
	return etcd.Await(ctx, func() bool { return listening(address) })
}

// StartAPIServer starts the API server, at first or after KillAPIServer, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	_, port, _ := net.SplitHostPort(c.address) // it came from a listener
	c.apiServer, err = c.start("kube-apiserver",
		"--etcd-servers="+c.etcdAddress, "--secure-port="+port, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		// The server dials Service IPs for webhooks and aggregated APIs, so they too must be on loopback.
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.96.0.0/14",
		"--authorization-mode=RBAC", "--token-auth-file="+c.path("tokens.csv"), "--allow-privileged",
		"--tls-cert-file="+c.path("server.crt"), "--tls-private-key-file="+c.path("server.key"),
		"--service-account-issuer=https://testbed.invalid",
		"--service-account-key-file="+c.path("accounts.key"), "--service-account-signing-key-file="+c.path("accounts.key"))
	if err != nil {
		return err
	}
	return c.apiServer.Await(ctx, func() bool {
		if !listening(c.address) || c.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() != nil {
			return false
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
}

// KillAPIServer ends the API server at once, as a crash would.
func (c *Cluster) KillAPIServer() { c.apiServer.Stop(syscall.SIGKILL) }

func (c *Cluster) authorise(ctx context.Context) error {
	_, err := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbac.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "testbed-weir"},
		RoleRef:    rbac.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbac.Subject{{Kind: "User", Name: weirUser}},
	}, metav1.CreateOptions{})
	return err
}

// StartControllers starts the controller manager, and a stand-in for the kubelet that runs until ctx ends.
func (c *Cluster) StartControllers(ctx context.Context) error {
	manager, err := c.start("kube-controller-manager", "--kubeconfig="+c.Kubeconfig(), "--secure-port=0",
		"--leader-elect=false",
		"--service-account-private-key-file="+c.path("accounts.key"), "--root-ca-file="+c.path("server.crt"),
		"--kube-api-qps=200", "--kube-api-burst=400", "--flex-volume-plugin-dir="+c.path("plugins"))
	if err != nil {
		return err
	}
	c.others = append(c.others, manager)
	if err := c.startKubelet(ctx); err != nil {
		return err
	}
	return manager.Await(ctx, func() bool {
		_, err := c.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
}

// Stop ends every process.
func (c *Cluster) Stop() {
	if c.apiServer != nil {
		c.KillAPIServer()
	}
	for _, p := range slices.Backward(c.others) {
		p.Stop(syscall.SIGKILL)
	}
}
