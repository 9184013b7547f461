package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"testing"
)

func TestASignatureHoldsOnlyForItsKeyAndItsText(t *testing.T) {
	curve, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	primes, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	signers := []crypto.Signer{curve, primes, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	text := []byte("signed")
	digest := sha256.Sum256(text)
	for i, signer := range signers {
		message, hash := digest[:], crypto.SHA256
		if _, signsWhole := signer.(ed25519.PrivateKey); signsWhole {
			message, hash = text, 0
		}
		value, err := signer.Sign(rand.Reader, message, hash)
		check(t, err)
		for j, other := range signers {
			keys := Keys{other.Public()}
			if got := keys.haveSigned(text, value); got != (i == j) {
				t.Errorf("for the signature of %T, %T gives %t", signer, other, got)
			}
			if keys.haveSigned([]byte("other"), value) {
				t.Errorf("the signature of %T holds for another text with %T", signer, other)
			}
		}
	}
	for _, secret := range []map[string][]byte{{}, {"key.pem": nil}, {"key.pub": []byte("text")}} {
		if _, err := ParseKeys(secret); err == nil {
			t.Errorf("%v is taken for a key", secret)
		}
	}
}
