# Settings for every pod. The Secret named chargeonce holds the rest; see docs/install.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: chargeonce
data:
  CHARGEONCE_BROKERS: kafka:9092
  CHARGEONCE_TOPIC: payment-commands
  CHARGEONCE_STRIPE_RATE: "20"
  CHARGEONCE_STRIPE_KEY_FILE: /secrets/stripe-key
  CHARGEONCE_CONFIG: /secrets/chargeonce.ini
  CHARGEONCE_SHUTDOWN_TIMEOUT: 90s
