"""Save models of many kinds with this Keras, and what each gives for inputs of its own.

python zoo.py FOLDER keras|tensorflow.keras MODEL...
"""

import importlib
import os
import sys

import numpy
import tensorflow as tf

keras = importlib.import_module(sys.argv[2])
L, Model = keras.layers, keras.models.Model
random = numpy.random.RandomState(7)


def floats(*shape):
    return random.normal(0, 1, shape).astype("float32")


def ids(rows, length):
    values = random.randint(1, 50, (rows, length))
    values[0, -3:] = values[1, :2] = 0
    return values.astype("int32")


def dense():
    layers = [L.Dense(16, input_shape=(8,), name="block/first"), L.LeakyReLU(0.1), L.Dropout(0.3)]
    layers += [L.Dense(8, activation="hard_sigmoid"), L.BatchNormalization(), L.Dense(6)]
    layers += [L.Activation("hard_sigmoid"), L.Dense(3, activation="softmax")]
    return keras.models.Sequential(layers), [floats(4, 8)]


def convolutional():
    first = L.Input((None, None, 3))
    x = L.Activation("relu")(L.BatchNormalization()(L.Conv2D(8, 3, padding="same")(first)))
    x = L.add([x, L.SeparableConv2D(8, 3, padding="same")(x)])
    x = L.MaxPooling2D()(x)
    if hasattr(L, "DepthwiseConv2D"):
        x = L.UpSampling2D(interpolation="bilinear")(L.DepthwiseConv2D(3)(x))
    x = L.Conv2DTranspose(4, 3, strides=2, activation="tanh")(x)
    return Model(first, L.Dense(5)(L.GlobalMaxPooling2D()(x))), [floats(2, 20, 24, 3)]


def recurrent():
    layers = [L.LSTM(8, return_sequences=True, input_shape=(6, 4)), L.GRU(6, return_sequences=True)]
    return keras.models.Sequential([*layers, L.SimpleRNN(5), L.Dense(2)]), [floats(3, 6, 4)]


def masked():
    first = L.Input((None,), dtype="int32")
    x = L.Embedding(50, 8, mask_zero=True)(first)
    x = L.Bidirectional(L.LSTM(6, return_sequences=True))(x)
    steps = L.TimeDistributed(L.Dense(3))(x)
    return Model(first, [steps, L.Bidirectional(L.GRU(4))(x)]), [ids(3, 9)]


def two_masks():
    words, features = L.Input((8,), dtype="int32"), L.Input((8, 3))
    x = L.concatenate([L.Embedding(50, 4, mask_zero=True)(words), L.Masking(-1.0)(features)])
    given = floats(3, 8, 3)
    given[2, 5:] = -1
    return Model([words, features], L.LSTM(5)(x)), [ids(3, 8), given]


def stateful():
    lstm = L.LSTM(6, stateful=True, return_sequences=True, batch_input_shape=(2, 5, 3))
    return keras.models.Sequential([lstm, L.GRU(4, stateful=True), L.Dense(2)]), [floats(2, 5, 3)]


def attention():
    first = L.Input((7, 8))
    scores = L.Activation("softmax")(L.dot([L.Dense(8)(first), first], axes=2))
    x = L.dot([scores, first], axes=(2, 1))
    if hasattr(L, "Attention"):
        x = L.Attention(use_scale=True, **{"causal": True} if IS_BEFORE_2_10 else {})([x, x])
    if hasattr(L, "MultiHeadAttention"):
        x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 4)(x, x))[:, 1:] * 0.5
    return Model(first, L.Dense(3)(L.GlobalAveragePooling1D()(x))), [floats(2, 7, 8)]


def nested():
    inner = L.Input((6,))
    tower = Model(inner, L.Dense(4, activation="tanh")(L.Dense(5, activation="relu")(inner)))
    head = keras.models.Sequential([L.Dense(4, input_shape=(8,)), L.PReLU(), L.Dense(2)])
    left, right, shared = L.Input((6,)), L.Input((6,)), L.Dense(6)
    x = L.concatenate([tower(shared(left)), tower(shared(right))])
    return Model([left, right], head(x)), [floats(3, 6), floats(3, 6)]


def several():
    picture, series = L.Input((8, 8, 1), name="picture"), L.Input((5, 2), name="series")
    seen = L.Dense(4, activation="relu")(L.Flatten()(L.Conv2D(2, 3)(picture)))
    heard = L.GRU(4)(L.Conv1D(3, 2, padding="causal")(series), initial_state=seen)
    x = L.multiply([seen, heard])
    outputs = [L.Dense(1, activation="sigmoid", name="score")(x), L.Dense(3, name="place")(heard)]
    return Model([picture, series], outputs), [floats(2, 8, 8, 1), floats(2, 5, 2)]


def operations():
    first = L.Input((5, 4))
    by_time = L.LSTM(3, time_major=True)(tf.transpose(first, [1, 0, 2]))
    return Model(first, [tf.nn.gelu(first[:, 0]), by_time]), [floats(2, 5, 4)]


def translator():
    source, target = L.Input((6,), dtype="int32"), L.Input((7,), dtype="int32")
    _, *states = L.LSTM(4, return_state=True)(L.Embedding(50, 3, mask_zero=True)(source))
    words = L.Embedding(50, 3, mask_zero=True)(target)
    x = L.LSTM(4, return_sequences=True)(words, initial_state=states)
    return Model([source, target], L.Dense(5)(x)), [ids(3, 6), ids(3, 7)]


def with_lambda():
    layers = [L.Lambda(lambda x: x / 2 - 1, input_shape=(4,), name="scale"), L.Dense(3)]
    return keras.models.Sequential(layers), [floats(2, 4)]


def with_custom_layer():
    class Gain(L.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[1:])

        def call(self, x):
            return x * self.gain

    return keras.models.Sequential([L.Dense(3, input_shape=(4,)), Gain()]), [floats(2, 4)]


def saturated():
    loud = keras.initializers.RandomNormal(stddev=1e6, seed=1)
    last = L.Dense(3, activation="softmax", kernel_initializer=loud)
    layers = [L.LSTM(6, input_shape=(5, 4), recurrent_activation="hard_sigmoid"), last]
    return keras.models.Sequential(layers), [floats(2, 5, 4)]


def always_random():
    first = L.Input((40,))
    return Model(first, L.Dense(3)(L.Dropout(0.5)(first, training=True))), [floats(2, 40)]


def of_keras_1():
    layers = [L.Convolution2D(4, 3, 2, input_shape=(6, 7, 2), activation="relu"), L.Dropout(0.2)]
    layers += [L.BatchNormalization(), L.Reshape((8, 12)), L.Convolution1D(5, 2), L.MaxPooling1D()]
    layers += [L.LSTM(4, return_sequences=True), L.GRU(3), L.Dense(2)]
    return keras.models.Sequential(layers), [floats(2, 6, 7, 2)]


def as_graph():
    layers = [L.Conv1D(3, 2, input_shape=(6, 2)), L.BatchNormalization(), L.Flatten(), L.Dense(2)]
    return keras.models.Sequential(layers), [floats(2, 6, 2)]


def save_graph(model):
    """Frozen, and as a SavedModel of TensorFlow 1."""
    session, ends = keras.backend.get_session(), [model.output.op.name]
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ends)
    tf.train.write_graph(frozen, ".", "as_graph.pb", as_text=False)
    tf.saved_model.simple_save(session, "as_graph", {"x": model.input}, {"y": model.output})


def save(build):
    model, inputs = build()
    # Biases and statistics start as zeros and ones, which would hide a mix-up.
    weights = model.get_weights()
    model.set_weights([w + random.uniform(0.05, 0.3, w.shape) * (w.std() == 0) for w in weights])
    model.compile("sgd", "mse")
    name = build.__name__
    if name == "nested":
        with open(name + ".json", "w") as file:
            file.write(model.to_json())
        model.save_weights(name + "_weights.h5")
    elif name == "as_graph":
        save_graph(model)
    elif name == "several" and RELEASE >= (2, 0):
        model.save(name)
    else:
        model.save(name + (".keras" if name == "recurrent" and RELEASE >= (2, 13) else ".h5"))
    arrays = {"input_{}".format(place): values for place, values in enumerate(inputs)}
    for call in range(2):  # the second shows whether a state was kept
        outputs = model.predict(inputs if inputs[1:] else inputs[0], batch_size=len(inputs[0]))
        for place, values in enumerate(outputs if isinstance(outputs, list) else [outputs]):
            arrays["output_{}_{}".format(call, place)] = values
    numpy.savez(name + ".npz", **arrays)


if __name__ == "__main__":
    version = tf.__version__
    RELEASE = tuple(int(part) for part in version.split(".")[:2])
    IS_BEFORE_2_10 = RELEASE < (2, 10)
    os.chdir(sys.argv[1])
    for each in sys.argv[3:]:
        save(globals()[each])
