/* Batch norm and softmax, straight from their definitions. */
#include <math.h>

#include "tests/standin/cudnn_tensor.h"

/* Element `i` of those that share a channel. */
static float *in_channel(const standin_tensor *t, int64_t channel, int64_t i) {
    const int64_t area = t->dim[2] * t->dim[3] * t->dim[4];
    int64_t position[5];
    return standin_element(t, (i / area * t->dim[1] + channel) * area + i % area, position);
}

static bool opens(cudnnTensorDescriptor_t type, const void *data, standin_tensor *tensor) {
    return data && standin_tensor_of(type, data, tensor);
}

static bool is_plain(cudnnHandle_t handle, const void *alpha, const void *beta) {
    return standin_is_cudnn_handle(handle) && *(const float *)alpha == 1 &&
           *(const float *)beta == 0;
}

static bool opens_vectors(cudnnTensorDescriptor_t type, const standin_tensor *x,
                          const void *const vectors[5]) {
    standin_tensor vector;
    for (int i = 0; i < 5; i++)
        if (!opens(type, vectors[i], &vector) || vector.count != x->dim[1]) return false;
    return true;
}

static void normalise(const standin_tensor *x, const standin_tensor *y, int64_t channel,
                      double mean, double factor, double bias) {
    for (int64_t i = 0; i < x->count / x->dim[1]; i++)
        *in_channel(y, channel, i) = (float)((*in_channel(x, channel, i) - mean) * factor + bias);
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
    cudnnTensorDescriptor_t x_type, const void *x_data, cudnnTensorDescriptor_t y_type,
    void *y_data, cudnnTensorDescriptor_t vector_type, const void *scale, const void *bias,
    const void *mean, const void *variance, double epsilon) {
    standin_tensor x, y;
    const bool valid =
        is_plain(handle, alpha, beta) && mode == CUDNN_BATCHNORM_SPATIAL &&
        opens(x_type, x_data, &x) && opens(y_type, y_data, &y) &&
        opens_vectors(vector_type, &x, (const void *[]){scale, bias, mean, variance, scale});
    for (int64_t c = 0; valid && standin_computes() && c < x.dim[1]; c++)
        normalise(&x, &y, c, ((const float *)mean)[c],
                  ((const float *)scale)[c] / sqrt(((const float *)variance)[c] + epsilon),
                  ((const float *)bias)[c]);
    return standin_finish(valid);
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
    cudnnTensorDescriptor_t x_type, const void *x_data, cudnnTensorDescriptor_t y_type,
    void *y_data, cudnnTensorDescriptor_t vector_type, const void *scale, const void *bias,
    double blend, void *running_mean, void *running_variance, double epsilon, void *saved_mean,
    void *saved_inverse) {
    standin_tensor x, y;
    const bool valid =
        is_plain(handle, alpha, beta) && mode == CUDNN_BATCHNORM_SPATIAL && blend == 0 &&
        !running_mean && !running_variance && opens(x_type, x_data, &x) &&
        opens(y_type, y_data, &y) &&
        opens_vectors(vector_type, &x,
                      (const void *[]){scale, bias, saved_mean, saved_inverse, scale});
    for (int64_t c = 0; valid && standin_computes() && c < x.dim[1]; c++) {
        const int64_t count = x.count / x.dim[1];
        double mean = 0, variance = 0;
        for (int64_t i = 0; i < count; i++) mean += *in_channel(&x, c, i) / (double)count;
        for (int64_t i = 0; i < count; i++)
            variance += pow(*in_channel(&x, c, i) - mean, 2) / (double)count;
        ((float *)saved_mean)[c] = (float)mean;
        ((float *)saved_inverse)[c] = (float)(1 / sqrt(variance + epsilon));
        normalise(&x, &y, c, mean, ((const float *)scale)[c] / sqrt(variance + epsilon),
                  ((const float *)bias)[c]);
    }
    return standin_finish(valid);
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
    const void *parameter_alpha, const void *parameter_beta, cudnnTensorDescriptor_t x_type,
    const void *x_data, cudnnTensorDescriptor_t dy_type, const void *dy_data,
    cudnnTensorDescriptor_t dx_type, void *dx_data, cudnnTensorDescriptor_t vector_type,
    const void *scale, void *dscale, void *dbias, double epsilon, const void *saved_mean,
    const void *saved_inverse) {
    standin_tensor x, dy, dx;
    const bool valid =
        is_plain(handle, alpha, beta) && is_plain(handle, parameter_alpha, parameter_beta) &&
        mode == CUDNN_BATCHNORM_SPATIAL && epsilon >= 0 && opens(x_type, x_data, &x) &&
        opens(dy_type, dy_data, &dy) && opens(dx_type, dx_data, &dx) &&
        opens_vectors(vector_type, &x,
                      (const void *[]){scale, dscale, dbias, saved_mean, saved_inverse});
    for (int64_t c = 0; valid && standin_computes() && c < x.dim[1]; c++) {
        const int64_t count = x.count / x.dim[1];
        const double mean = ((const float *)saved_mean)[c],
                     inverse = ((const float *)saved_inverse)[c];
        double sum = 0, weighted = 0;
        for (int64_t i = 0; i < count; i++) {
            sum += *in_channel(&dy, c, i);
            weighted += *in_channel(&dy, c, i) * (*in_channel(&x, c, i) - mean) * inverse;
        }
        for (int64_t i = 0; i < count; i++)
            *in_channel(&dx, c, i) =
                (float)(((const float *)scale)[c] * inverse *
                        (*in_channel(&dy, c, i) -
                         (sum + (*in_channel(&x, c, i) - mean) * inverse * weighted) /
                             (double)count));
        ((float *)dscale)[c] = (float)weighted;
        ((float *)dbias)[c] = (float)sum;
    }
    return standin_finish(valid);
}

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                  cudnnSoftmaxMode_t mode, const void *alpha,
                                  cudnnTensorDescriptor_t x_type, const void *x_data,
                                  const void *beta, cudnnTensorDescriptor_t y_type, void *y_data) {
    standin_tensor x, y;
    const bool valid = is_plain(handle, alpha, beta) && mode == CUDNN_SOFTMAX_MODE_CHANNEL &&
                       opens(x_type, x_data, &x) && opens(y_type, y_data, &y);
    for (int64_t i = 0, end = valid && standin_computes() ? x.count / x.dim[1] : 0; i < end; i++) {
        double largest = -INFINITY, sum = 0;
        for (int64_t c = 0; c < x.dim[1]; c++) largest = fmax(largest, *in_channel(&x, c, i));
        for (int64_t c = 0; c < x.dim[1]; c++) sum += exp(*in_channel(&x, c, i) - largest);
        for (int64_t c = 0; c < x.dim[1]; c++) {
            const double logarithm = *in_channel(&x, c, i) - largest - log(sum);
            *in_channel(&y, c, i) =
                (float)(algorithm == CUDNN_SOFTMAX_LOG ? logarithm : exp(logarithm));
        }
    }
    return standin_finish(valid);
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                   cudnnSoftmaxMode_t mode, const void *alpha,
                                   cudnnTensorDescriptor_t y_type, const void *y_data,
                                   cudnnTensorDescriptor_t dy_type, const void *dy_data,
                                   const void *beta, cudnnTensorDescriptor_t dx_type,
                                   void *dx_data) {
    standin_tensor y, dy, dx;
    const bool logs = algorithm == CUDNN_SOFTMAX_LOG;
    const bool valid = is_plain(handle, alpha, beta) && mode == CUDNN_SOFTMAX_MODE_CHANNEL &&
                       opens(y_type, y_data, &y) && opens(dy_type, dy_data, &dy) &&
                       opens(dx_type, dx_data, &dx);
    for (int64_t i = 0, end = valid && standin_computes() ? y.count / y.dim[1] : 0; i < end; i++) {
        double sum = 0;
        for (int64_t c = 0; c < y.dim[1]; c++)
            sum += (double)*in_channel(&dy, c, i) * (logs ? 1 : *in_channel(&y, c, i));
        for (int64_t c = 0; c < y.dim[1]; c++) {
            const double value = *in_channel(&y, c, i), slope = *in_channel(&dy, c, i);
            *in_channel(&dx, c, i) =
                (float)(logs ? slope - exp(value) * sum : value * (slope - sum));
        }
    }
    return standin_finish(valid);
}
