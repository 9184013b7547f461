package registry

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

// Tags lists a repository's tags, sorted.
func (c *Client) Tags(ctx context.Context, ref image.Ref, keys Keyring) ([]string, error) {
	_, tags, err := c.tags(ctx, ref, keys)
	return tags, err
}

// Layer reads the first layer of any of some media types from an artifact, and checks its digest.
func (c *Client) Layer(ctx context.Context, ref image.Ref, keys Keyring, mediaTypes ...string) (data []byte, err error) {
	_, err = c.authorised(ctx, ref, keys, func(s *session) (err error) {
		data, err = s.layer(ctx, ref.Identifier(), mediaTypes)
		return err
	})
	return data, err
}

func (s *session) layer(ctx context.Context, identifier string, mediaTypes []string) ([]byte, error) {
	found, err := s.puller.Get(ctx, s.reference(identifier))
	if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool {
		return slices.Contains(mediaTypes, string(layer.MediaType))
	})
	if i < 0 {
		return nil, fmt.Errorf("%s has no layer of type %s", identifier, strings.Join(mediaTypes, " or "))
	}
	return s.blob(ctx, manifest.Layers[i].Digest.String())
}
