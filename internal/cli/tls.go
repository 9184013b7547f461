package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/server/access"
)

// tlsFlags serve the API on a port of its own, so that probes, scrapes and port-forwards need no certificate.
type tlsFlags struct{ certFile, keyFile, address string }

func (f *tlsFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.certFile, "tls-cert-file", "",
		"`file` with a certificate for --listen-tls, read again when it changes; "+
			"--listen then serves the API only to local callers")
	flags.StringVar(&f.keyFile, "tls-key-file", "", "`file` with the key of that certificate")
	flags.StringVar(&f.address, "listen-tls", fmt.Sprint(":", install.TLSPort), "`address` of the API and the page over TLS")
}

func (f *tlsFlags) on() bool { return f.certFile != "" }

func (f *tlsFlags) check(command *cobra.Command) error {
	switch {
	case f.on() != (f.keyFile != ""):
		return errors.New("give both --tls-cert-file and --tls-key-file")
	case !f.on() && command.Flags().Changed("listen-tls"):
		return errors.New("--listen-tls needs --tls-cert-file and --tls-key-file")
	}
	return nil
}

func (f *tlsFlags) listen(ctx context.Context, log *slog.Logger) (net.Listener, error) {
	config, err := access.ServerTLS(f.certFile, f.keyFile, log)
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx, f.address, "API over TLS", "--listen-tls")
	if err != nil {
		return nil, err
	}
	log.Info("serving TLS", "listen", listener.Addr().String())
	return tls.NewListener(listener, config), nil
}
