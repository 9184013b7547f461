package registry

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/weir-gitops/weir/internal/image"
)

// Tags lists those of a repository.
func (c *Client) Tags(ctx context.Context, ref image.Ref, keys Keyring) ([]string, error) {
	_, tags, err := c.tags(ctx, ref, keys)
	return tags, err
}

// Layer reads the first layer of a media type from an artifact, and checks its digest.
func (c *Client) Layer(ctx context.Context, ref image.Ref, keys Keyring, mediaType string) (data []byte, err error) {
	_, err = c.authorised(ctx, ref, keys, func(s *session) (err error) {
		data, err = s.layer(ctx, ref.Identifier(), mediaType)
		return err
	})
	return data, err
}

func (s *session) layer(ctx context.Context, identifier, mediaType string) ([]byte, error) {
	found, err := s.puller.Get(ctx, s.reference(identifier))
	if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool { return string(layer.MediaType) == mediaType })
	if i < 0 {
		return nil, fmt.Errorf("%s has no layer of type %s", identifier, mediaType)
	}
	return s.blob(ctx, manifest.Layers[i].Digest.String())
}
