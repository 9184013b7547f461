// Package sigstore stands in for a Sigstore: a certificate authority, its two logs and a TUF repository.
// It stores keyless signatures in a registry as Cosign 2 and 3 do.
package sigstore

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"math/big"
	"net/url"
	"time"

	"golang.org/x/crypto/cryptobyte"
)

// Sigstore has the keys of one instance, which no other instance shares.
type Sigstore struct {
	// Fulcio issues certificates, CTLog vouches for those, and Rekor for signatures.
	Fulcio       Authority
	CTLog, Rekor Key
}

// Authority is a root certificate with its key.
type Authority struct {
	key         Key
	certificate *x509.Certificate
}

// Key is a private key.
type Key struct{ *ecdsa.PrivateKey }

// fields are those of a JSON object. They are written in sorted order, which is the canonical one.
type fields = map[string]any

// must is for what fails only if this package is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func marshal(value fields) []byte { return must(json.Marshal(value)) }

func hash(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

func newKey() Key { return Key{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))} }

func (k Key) sign(data []byte) []byte {
	return must(ecdsa.SignASN1(rand.Reader, k.PrivateKey, hash(data)))
}
func (k Key) public() []byte { return must(x509.MarshalPKIXPublicKey(k.Public())) }
func (k Key) id() []byte     { return hash(k.public()) }

// New makes a Sigstore whose root has been valid for a day.
func New() Sigstore {
	key := newKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sigstore"}, NotBefore: time.Now().Add(-24 * time.Hour),
		NotAfter: time.Now().Add(24 * time.Hour),
		IsCA:     true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return Sigstore{Fulcio: Authority{key, must(x509.ParseCertificate(der))}, CTLog: newKey(), Rekor: newKey()}
}

// TrustedRoot is its trusted_root.json.
func (s Sigstore) TrustedRoot() []byte {
	validity := fields{"start": s.Fulcio.certificate.NotBefore}
	logs := func(key Key) []fields {
		return []fields{{
			"baseUrl": "http://127.0.0.1:1", "hashAlgorithm": "SHA2_256", "logId": fields{"keyId": key.id()},
			"publicKey": fields{"rawBytes": key.public(), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": validity},
		}}
	}
	chain := fields{"certificates": []fields{{"rawBytes": s.Fulcio.certificate.Raw}}}
	return marshal(fields{
		"mediaType":              "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
		"certificateAuthorities": []fields{{"certChain": chain, "validFor": validity}},
		"tlogs":                  logs(s.Rekor),
		"ctlogs":                 logs(s.CTLog),
	})
}

var (
	issuerExtension = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 1}
	sctExtension    = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11129, 2, 4, 2}
)

// issue gives a certificate in DER, which is valid for ten minutes as Fulcio's are.
func (s Sigstore) issue(key Key, issuer, subject string, at time.Time) []byte {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(at.UnixNano()), NotBefore: at, NotAfter: at.Add(10 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		URIs:            []*url.URL{must(url.Parse(subject))},
		ExtraExtensions: []pkix.Extension{{Id: issuerExtension, Value: []byte(issuer)}},
	}
	create := func() []byte {
		return must(x509.CreateCertificate(rand.Reader, template, s.Fulcio.certificate, key.Public(), s.Fulcio.key))
	}
	timestamps := s.timestampList(must(x509.ParseCertificate(create())).RawTBSCertificate, at)
	template.ExtraExtensions = append(template.ExtraExtensions,
		pkix.Extension{Id: sctExtension, Value: must(asn1.Marshal(timestamps))})
	return create()
}

// timestampList has one signed certificate timestamp, as in sections 3.2 and 3.3 of RFC 6962.
func (s Sigstore) timestampList(precertificate []byte, at time.Time) []byte {
	const version1, certificateTimestamp, precertificateEntry, noExtensions, sha256WithECDSA = 0, 0, 1, 0, 0x0403
	var signed, list cryptobyte.Builder
	signed.AddBytes([]byte{version1, certificateTimestamp})
	signed.AddUint64(uint64(at.UnixMilli()))
	signed.AddUint16(precertificateEntry)
	signed.AddBytes(s.Fulcio.key.id())
	signed.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(precertificate) })
	signed.AddUint16(noExtensions)

	list.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			b.AddUint8(version1)
			b.AddBytes(s.CTLog.id())
			b.AddUint64(uint64(at.UnixMilli()))
			b.AddUint16(noExtensions)
			b.AddUint16(sha256WithECDSA)
			b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(s.CTLog.sign(signed.BytesOrPanic())) })
		})
	})
	return list.BytesOrPanic()
}
