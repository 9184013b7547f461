package access

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// ServerTLS serves the certificate that two files have, also after they have been replaced.
func ServerTLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	if err := c.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, nil
}

type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
	// failure is the last that was logged.
	failure string
}

func (c *certificate) load() error {
	c.read = time.Now()
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current = &pair
	return nil
}

// get keeps the last good pair while the files cannot be used, as when only one of them has been replaced yet.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < time.Second {
		return c.current, nil
	}
	err := c.load()
	if err == nil {
		c.failure = ""
	} else if err.Error() != c.failure {
		c.failure = err.Error()
		c.log.Warn("still serving the last good certificate", "error", c.failure)
	}
	return c.current, nil
}
