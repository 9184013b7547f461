package replica

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Replicas pass each other decrypted manifests, and act on each other's word. So both ends of a connection must have
// one key, which is in a Secret beside the daemon's state. It is made when two replicas first meet.

// serverName is in the certificate in place of an address.
const serverName = "replica.weir.invalid"

// certificate gives the TLS configuration that has the replicas' key. It is safe for concurrent use.
type certificate struct {
	client *kube.Client
	daemon object.Owner

	mu sync.Mutex
	// config is nil until it has been read, and err then says why.
	config *tls.Config
	err    error
	read   time.Time
}

// Secure gives a listener that takes connections only from the other replicas.
func (g *Group) Secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		MinVersion:         tls.VersionTLS13,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return g.tls.get(hello.Context()) },
	})
}

func (c *certificate) newClient() *http.Client {
	// An answer may take long, so only pings can show that a replica has gone or is paused.
	const patience = 5 * time.Second
	return &http.Client{Transport: &http.Transport{
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: patience, PingTimeout: patience},
		IdleConnTimeout:   time.Minute,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			config, err := c.get(ctx)
			if err != nil {
				return nil, err
			}
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: patience}, Config: config}
			return dialer.DialContext(ctx, network, address)
		},
	}}
}

// get gives the configuration of client and server alike. It reads the Secret again after a few seconds, so that
// deleting the Secret replaces the key.
func (c *certificate) get(ctx context.Context) (*tls.Config, error) {
	const remembered = 5 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > remembered {
		// The result is cached, so one caller's cancellation must not spoil it for the next.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), remembered)
		defer cancel()
		config, err := c.load(ctx)
		c.err, c.read = err, time.Now()
		if err == nil { // The last key stays good while the API server is away.
			c.config = config
		}
	}
	if c.config == nil {
		return nil, fmt.Errorf("cannot get the key of the replicas, %s: %w", c.secret().ID(), c.err)
	}
	return c.config, nil
}

func (c *certificate) secret() kube.Ref {
	return kube.Secrets.At(c.daemon.Namespace, c.daemon.StateName("replica-key"))
}

func (c *certificate) load(ctx context.Context) (*tls.Config, error) {
	live, err := c.client.Get(ctx, c.secret())
	if apierrors.IsNotFound(err) {
		if err := c.create(ctx); err != nil {
			return nil, err
		}
		live, err = c.client.Get(ctx, c.secret())
	}
	if err != nil {
		return nil, err
	}

	var secret core.Secret
	errSecret := json.Unmarshal(live.JSON, &secret)
	pair, errPair := tls.X509KeyPair(secret.Data[core.TLSCertKey], secret.Data[core.TLSPrivateKeyKey])
	if errSecret != nil || errPair != nil {
		return nil, errors.New("it holds no key, and must be deleted")
	}
	itself := x509.NewCertPool()
	itself.AddCert(pair.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: itself, ServerName: serverName,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: itself,
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"},
	}, nil
}

// create makes the Secret, unless another replica comes first.
func (c *certificate) create(ctx context.Context) error {
	public, private, _ := ed25519.GenerateKey(nil) // The system's randomness does not fail.
	template := &x509.Certificate{
		DNSNames: []string{serverName}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	signed, errSigned := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errKey := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(errSigned, errKey); err != nil {
		return err
	}

	secret := object.Fields{"apiVersion": "v1", "kind": "Secret", "type": string(core.SecretTypeTLS)}
	secret.Set(c.secret().Name, "metadata", "name")
	secret.Set(c.daemon.Name, "metadata", "labels", object.StateLabel)
	secret.Set(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), "data", core.TLSCertKey)
	secret.Set(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), "data", core.TLSPrivateKeyKey)
	_, err := kube.Writer{Client: c.client, Manager: c.daemon.Manager()}.Create(kube.WithoutLease(ctx), c.secret(), secret)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return errors.New(kube.Explain(err, nil, true))
	}
	return nil
}
