package connections

import (
	"fmt"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
)

// Operator is a NATS operator with one account that has JetStream.
type Operator struct {
	// Config makes a server trust it.
	Config string

	files   Files
	account nkeys.KeyPair
}

// NewOperator makes an operator whose users' files go in f.
func (f Files) NewOperator() *Operator {
	operator, operatorID := f.newNKey(nkeys.PrefixByteOperator)
	account, accountID := f.newNKey(nkeys.PrefixByteAccount)
	_, systemID := f.newNKey(nkeys.PrefixByteAccount)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	return &Operator{files: f, account: account, Config: fmt.Sprintf(
		"operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: { %[2]s: %q, %s: %q }\n",
		f.sign(jwt.NewOperatorClaims(operatorID), operator),
		systemID, f.sign(jwt.NewAccountClaims(systemID), operator), accountID, f.sign(claims, operator))}
}

// Credentials writes the .creds file of a new user, and returns its path.
func (o *Operator) Credentials(name string) string {
	user, id := o.files.newNKey(nkeys.PrefixByteUser)
	seed, err := user.Seed()
	require.NoError(o.files.t, err)
	content, err := jwt.FormatUserConfig(o.files.sign(jwt.NewUserClaims(id), o.account), seed)
	require.NoError(o.files.t, err)
	return o.files.Write(name, string(content))
}

// NKey writes the seed of a new user, and returns its path and the public key.
func (f Files) NKey(name string) (path, public string) {
	user, public := f.newNKey(nkeys.PrefixByteUser)
	seed, err := user.Seed()
	require.NoError(f.t, err)
	return f.Write(name, string(seed)+"\n"), public
}

func (f Files) newNKey(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
	pair, err := nkeys.CreatePair(kind)
	require.NoError(f.t, err)
	public, err := pair.PublicKey()
	require.NoError(f.t, err)
	return pair, public
}

func (f Files) sign(claims jwt.Claims, key nkeys.KeyPair) string {
	token, err := claims.Encode(key)
	require.NoError(f.t, err)
	return token
}
